"""What is known about one request, for its metrics."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from starlette.types import ASGIApp, Message, Receive, Scope, Send


@dataclass
class Record:
    started: float = field(default_factory=time.monotonic)
    status: int = 500
    head: str | None = None
    style: str | None = None
    captions: int = 0
    stages: dict[str, float] = field(default_factory=dict)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started


class Recorded:
    """Gives each request a `Record` as `request.state.record`, and reports it at the end."""

    def __init__(self, app: ASGIApp, count: Callable[[Record], None]) -> None:
        self._app, self._count = app, count

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        record = scope.setdefault("state", {})["record"] = Record()

        async def send_recorded(message: Message) -> None:
            if message["type"] == "http.response.start":
                record.status = message["status"]
            await send(message)

        try:
            await self._app(scope, receive, send_recorded)
        finally:
            if (scope["method"], scope["path"]) == ("POST", "/caption"):
                self._count(record)
