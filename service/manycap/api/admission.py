"""Who may send a photo now. Decided from the headers, so that a refusal costs almost nothing."""

import hashlib
import hmac
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, params
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import SecretStr

from manycap.engine.scheduler import Scheduler
from manycap.errors import NotReady, WrongKey

_BEARER = HTTPBearer(auto_error=False, description="The server's MANYCAP_API_KEY.")


class Admission:
    """An upload takes no place in the queue, so slow senders cannot fill it."""

    def __init__(self, scheduler: Scheduler, key: SecretStr | None) -> None:
        self._scheduler = scheduler
        self._key = _digest(key.get_secret_value().encode()) if key else None
        self.draining = False
        self.unfinished = 0

    def dependencies(self) -> list[params.Depends]:
        key = [Depends(self._check_key)] if self._key else []
        return [*key, Depends(self._admit)]

    def check_ready(self) -> None:
        self._scheduler.check_alive()
        if self.draining:
            raise NotReady("The service is stopping. Send the request to another instance.")

    async def _check_key(
        self, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
    ) -> None:
        sent = given.credentials.encode("latin-1") if given else b""  # the header's own bytes
        if not hmac.compare_digest(_digest(sent), self._key or b""):
            raise WrongKey("The API key is missing or wrong. Send: Authorization: Bearer KEY")

    async def _admit(self) -> AsyncIterator[None]:
        self.check_ready()
        self._scheduler.check_room()
        self.unfinished += 1
        try:
            yield
        finally:
            self.unfinished -= 1


def _digest(key: bytes) -> bytes:
    """Of one length, so that comparing does not betray the key's."""
    return hashlib.sha256(key).digest()
