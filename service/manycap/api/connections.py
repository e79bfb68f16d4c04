"""Uvicorn, taught to drain before it stops and to hang up on connections that stall."""

import asyncio
import signal
import socket
from types import FrameType

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from manycap.api.admission import Admission
from manycap.api.app import create_app
from manycap.api.logs import log
from manycap.engine.scheduler import Scheduler
from manycap.settings import Settings

# Longer than the minute for which proxies commonly reuse a connection, so that they close first.
_KEEP_ALIVE_SECONDS = 75
_FLUSH_SECONDS = 5


class _ImpatientProtocol(H11Protocol):
    """Uvicorn alone waits for ever for headers, and for the rest of a body that was refused."""

    patience: float
    _hang_up: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch(True)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._watch(self.cycle is None or self.cycle.response_complete)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._watch(False)

    def _watch(self, between_requests: bool) -> None:
        if between_requests:
            self._hang_up = self._hang_up or self.loop.call_later(
                self.patience, self.transport.close
            )
        elif self._hang_up:
            self._hang_up.cancel()
            self._hang_up = None


class DrainingServer(uvicorn.Server):
    """After a signal, the port stays open for probes until every accepted request is answered."""

    def __init__(self, scheduler: Scheduler, settings: Settings, host: str, port: int) -> None:
        class Protocol(_ImpatientProtocol):
            patience = settings.request_timeout

        self.admission = Admission(scheduler, settings.api_key)
        config = uvicorn.Config(
            create_app(scheduler, self.admission, settings),
            host=host,
            port=port,
            http=Protocol,
            loop="asyncio",  # With uvloop, an overload keeps new connections, and probes, waiting.
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_FLUSH_SECONDS,
        )
        super().__init__(config)

    @property
    def port(self) -> int:
        return int(self.servers[0].sockets[0].getsockname()[1])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        host = f"[{self.config.host}]" if ":" in self.config.host else self.config.host
        log.info("Listening on http://%s:%d", host, self.port)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.admission.draining and sig == signal.SIGINT:  # a second Ctrl+C
            self.should_exit = self.force_exit = True
        self.admission.draining = True

    async def on_tick(self, counter: int) -> bool:
        drained = self.admission.draining and not self.admission.unfinished
        return await super().on_tick(counter) or drained
