"""What a head is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from manycap.engine.bundle import Bundle
from manycap.engine.decoder import Decoder, Decoding
from manycap.engine.query import Caption, Query
from manycap.engine.rules import Rules
from manycap.engine.runtime import Runtime
from manycap.engine.vocabulary import Vocabulary
from manycap.engine.weights import Floats


class Parts(NamedTuple):
    """What a head is built from."""

    bundle: Bundle
    runtime: Runtime
    vocabulary: Vocabulary
    rules: Rules
    heads: Mapping[str, "Head"]  # those before it in the table


class Head(ABC):
    name: str
    default_beam: int
    reads_photos = True

    def __init__(self, parts: Parts) -> None:
        self.sizes = parts.bundle.manifest.heads[self.name].sizes
        self.vocabulary, self.rules = parts.vocabulary, parts.rules
        self.decoder = Decoder(
            self.name, parts.bundle, parts.runtime, parts.rules, self.reads_photos
        )

    @abstractmethod
    def check(self, query: Query) -> None:
        """Raises `BadQuery` for a query that this head cannot meet."""

    @abstractmethod
    def caption(self, features: Floats, query: Query) -> Decoding[list[Caption]]:
        """Different captions, best first. The query's seed is set."""
