"""Takes requests through decoding, one bounded queue, a Swin-T batch and a head."""

import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, Self

from manycap.engine.images import Pixels, preprocess
from manycap.engine.model import Model
from manycap.engine.query import Query, Reply
from manycap.errors import NotReady, QueueFull
from manycap.settings import Settings


class _Job(NamedTuple):
    pixels: Pixels
    query: Query
    reply: Future[Reply]


class Scheduler:
    """A worker takes whatever is waiting, up to a batch, and never waits for a batch to fill."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self._settings = model, settings
        self._open = True
        self._places = threading.Semaphore(settings.max_queue)
        self._decoded: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._decoders = ThreadPoolExecutor(settings.threads, "manycap-decode")
        self._workers = [
            threading.Thread(target=self._work, name="manycap-infer", daemon=True)
            for _ in range(settings.threads)
        ]
        for worker in self._workers:
            worker.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Finishes every accepted request."""
        self._open = False
        self._decoders.shutdown()
        for _worker in self._workers:
            self._decoded.put(None)
        for worker in self._workers:
            worker.join()

    @property
    def alive(self) -> bool:
        return all(worker.is_alive() for worker in self._workers)

    @property
    def ready(self) -> bool:
        return self._open and self.alive

    def submit(self, image: bytes, query: Query) -> Future[Reply]:
        """Returns at once. A request that is cancelled while it waits costs no model time."""
        query = self.model.resolved(query)
        if not self.ready:
            raise NotReady("The service is stopping. Send the request to another instance.")
        if not self._places.acquire(blocking=False):
            raise QueueFull("Too many requests are waiting. Try again shortly.")
        reply: Future[Reply] = Future()
        self._decoders.submit(self._decode, image, query, reply)
        return reply

    def _decode(self, image: bytes, query: Query, reply: Future[Reply]) -> None:
        if reply.cancelled():
            self._leave_queue(reply)
            return
        try:
            self._decoded.put(_Job(preprocess(image, self._settings.max_pixels), query, reply))
        except Exception as error:
            if self._leave_queue(reply):
                reply.set_exception(error)

    def _leave_queue(self, reply: Future[Reply]) -> bool:
        """Frees the request's place, and tells whether anyone still wants its reply."""
        self._places.release()
        return reply.set_running_or_notify_cancel()

    def _work(self) -> None:
        while waiting := self._take():
            if jobs := [job for job in waiting if self._leave_queue(job.reply)]:
                self._run(jobs)

    def _take(self) -> list[_Job]:
        jobs: list[_Job] = []
        with suppress(queue.Empty):
            while len(jobs) < self.model.max_batch:
                if (job := self._decoded.get(block=not jobs)) is None:
                    if jobs:
                        self._decoded.put(None)  # Stop after this batch.
                    break
                jobs.append(job)
        return jobs

    def _run(self, jobs: list[_Job]) -> None:
        try:
            batch = self.model.encode([job.pixels for job in jobs])
        except Exception as error:
            for job in jobs:
                job.reply.set_exception(error)
            return
        for job, features in zip(jobs, batch, strict=True):
            try:
                job.reply.set_result(self.model.reply(features, job.query))
            except Exception as error:
                job.reply.set_exception(error)
