import threading
from contextlib import contextmanager

import pytest

from manycap.engine.images import preprocess
from manycap.engine.model import Model
from manycap.engine.query import Query
from manycap.engine.scheduler import Scheduler
from manycap.errors import NotAnImage, NotReady, QueueFull
from manycap.settings import Settings


@contextmanager
def held_at_the_backbone(model, monkeypatch):
    """Records each real batch's size, and holds the worker until the block ends."""
    sizes, entered, released, encode = [], threading.Event(), threading.Event(), model.encode

    def held(photos):
        sizes.append(len(photos))
        entered.set()
        released.wait(30)
        return encode(photos)

    monkeypatch.setattr(model, "encode", held)
    try:
        yield sizes, entered
    finally:
        released.set()


def test_batches_form_and_each_reply_belongs_to_its_own_photo(photos, monkeypatch):
    monkeypatch.setenv("MANYCAP_MAX_BATCH", "8")
    settings, query = Settings(threads=1), Query(n=3, seed=1)
    model, images = Model(settings), [file.read_bytes() for file in photos.values()]
    alone = [model.reply(model.encode([preprocess(image, 10**8)])[0], query) for image in images]
    with Scheduler(model, settings) as scheduler:
        with held_at_the_backbone(model, monkeypatch) as (sizes, entered):
            replies = [scheduler.submit(images[0], query)]
            entered.wait(30)
            replies += [scheduler.submit(image, query) for image in images[1:] + images]
            with pytest.raises(NotAnImage):  # Once this fails, all before it are decoded.
                scheduler.submit(b"text", query).result(30)
        assert [reply.result(60) for reply in replies] == alone * 2
    assert sizes == [1, 8, 3]
    assert len({reply.captions[0].text for reply in alone}) == len(images)


def test_a_full_queue_refuses_and_a_cancelled_request_costs_nothing(model, cat, monkeypatch):
    with Scheduler(model, Settings(threads=1, max_queue=2)) as scheduler:
        with held_at_the_backbone(model, monkeypatch) as (sizes, entered):
            scheduler.submit(cat, Query())
            entered.wait(30)
            dropped, kept = scheduler.submit(cat, Query()), scheduler.submit(cat, Query())
            with pytest.raises(QueueFull):
                scheduler.submit(cat, Query())
            assert dropped.cancel()
        assert kept.result(30).captions
    assert sum(sizes) == 2


def test_closing_finishes_accepted_requests_and_takes_no_more(model, cat):
    with Scheduler(model, Settings()) as scheduler:
        replies = [scheduler.submit(cat, Query()) for _ in range(5)]
    assert all(reply.result(0).captions for reply in replies)
    with pytest.raises(NotReady):
        scheduler.submit(cat, Query())
