"""Takes requests through decoding, one bounded queue, a Swin-T batch and a head."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, Self

from manycap.engine.images import Pixels, preprocess
from manycap.engine.model import Model
from manycap.engine.query import Query, Reply
from manycap.errors import NotReady, QueueFull
from manycap.settings import Settings

STAGES = ("decode", "queue", "encode", "generate")


class Pending(Future[Reply]):
    """A reply to come, with the seconds that it has spent in each stage."""

    def __init__(self) -> None:
        super().__init__()
        self.stages: dict[str, float] = {}
        self._since = time.monotonic()

    def spent(self, stage: str) -> None:
        """Counts the time since the last call towards `stage`."""
        before, self._since = self._since, time.monotonic()
        self.stages[stage] = self.stages.get(stage, 0) + self._since - before


class _Job(NamedTuple):
    pixels: Pixels
    query: Query
    reply: Pending


class Scheduler:
    """A worker takes whatever is waiting, up to a batch, and never waits for a batch to fill."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self._settings = model, settings
        self.capacity = settings.max_queue
        self.on_batch: Callable[[int], None] = lambda size: None
        self._open = True
        self._lock = threading.Lock()
        self.depth = 0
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

    def submit(self, image: bytes, query: Query) -> Pending:
        """Returns at once. A request that is cancelled while it waits costs no model time."""
        query = self.model.resolved(query)
        if not self.ready:
            raise NotReady("The service is stopping. Send the request to another instance.")
        with self._lock:
            if self.depth >= self.capacity:
                raise QueueFull("Too many requests are waiting. Try again shortly.")
            self.depth += 1
        reply = Pending()
        self._decoders.submit(self._decode, image, query, reply)
        return reply

    def _decode(self, image: bytes, query: Query, reply: Pending) -> None:
        if reply.cancelled():
            self._leave_queue(reply)
            return
        try:
            reply.spent("queue")
            pixels = preprocess(image, self._settings.max_pixels)
            reply.spent("decode")
            self._decoded.put(_Job(pixels, query, reply))
        except Exception as error:
            if self._leave_queue(reply):
                reply.set_exception(error)

    def _leave_queue(self, reply: Pending) -> bool:
        """Frees the request's place, and tells whether anyone still wants its reply."""
        with self._lock:
            self.depth -= 1
        reply.spent("queue")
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
        self.on_batch(len(jobs))
        try:
            batch = self.model.encode([job.pixels for job in jobs])
        except Exception as error:
            for job in jobs:
                job.reply.set_exception(error)
            return
        for job in jobs:
            job.reply.spent("encode")
        for job, features in zip(jobs, batch, strict=True):
            try:
                reply = self.model.reply(features, job.query)
                job.reply.spent("generate")
                job.reply.set_result(reply)
            except Exception as error:
                job.reply.set_exception(error)
