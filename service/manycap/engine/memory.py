"""DRGCap's memory: for each style, content vectors and the style words that went with them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save

from manycap.engine.tact import subjects
from manycap.engine.vocabulary import BOUNDARY, Vocabulary, Words
from manycap.engine.weights import Floats

Tokens = Sequence[int]
Table = NDArray[np.uint16]  # [entry, token], padded with BOUNDARY

_TOKEN_IDS = 2**16
_ABSENT_SUBJECT = 0.15
_PARTS = ("contents", "phrases", "subjects")


class StyleMemory:
    """An entry's vector is sparse TF-IDF, stored as the sorted ids of its content's tokens."""

    def __init__(self, contents: Table, phrases: Table, subjects: NDArray[np.uint8]) -> None:
        self.contents, self.phrases, self.subjects = contents, phrases, subjects
        holders = np.bincount(contents.ravel(), minlength=_TOKEN_IDS)
        self._idf = np.log((1 + len(contents)) / (1 + holders).clip(max=len(contents)), dtype="f")
        self._idf[BOUNDARY] = 0
        self._norms = np.linalg.norm(self._idf[contents], axis=1)

    @classmethod
    def of(cls, entries: Sequence[tuple[Words, Words]], vocabulary: Vocabulary) -> Self:
        """From each sentence's content and its style words."""
        return cls(
            _table([sorted(set(vocabulary.encode(content))) for content, _ in entries]),
            _table([vocabulary.encode(phrase) for _, phrase in entries]),
            np.array([subjects(content) for content, _ in entries], np.uint8),
        )

    def nearness(self, words: Words, vocabulary: Vocabulary) -> Floats:
        """To each entry. What was said of a child or a dog seldom suits a photo without one."""
        absent = np.bitwise_count(self.subjects & ~np.uint8(subjects(words)))
        return self.cosines(words, vocabulary) - np.float32(_ABSENT_SUBJECT) * absent

    def cosines(self, words: Words, vocabulary: Vocabulary) -> Floats:
        content, squares = vocabulary.encode(words), np.zeros_like(self._idf)
        squares[content] = self._idf[content] ** 2
        norm = np.sqrt(squares[list(set(content))].sum())
        cosines: Floats = squares.take(self.contents).sum(1) / (self._norms * norm + 1e-9)
        return cosines

    def phrase(self, entry: int) -> tuple[int, ...]:
        return tuple(token for token in self.phrases[entry].tolist() if token != BOUNDARY)


@dataclass(frozen=True)
class Memory:
    styles: Mapping[str, StyleMemory]
    words: Mapping[str, int]  # The styles' own words, with counts. Plain captions never use them.

    @classmethod
    def load(cls, file: Path) -> Self:
        stored = safe_open(file, "numpy")
        styles = {
            style: StyleMemory(*(stored.get_tensor(f"{style}:{part}") for part in _PARTS))
            for name in stored.keys()  # noqa: SIM118
            if (style := name.removesuffix(":contents")) != name
        }
        return cls(styles, json.loads(stored.metadata()["words"]))

    def to_bytes(self) -> bytes:
        tables = {
            f"{style}:{part}": getattr(memory, part)
            for style, memory in self.styles.items()
            for part in _PARTS
        }
        return save(tables, {"words": json.dumps(self.words)})


def _table(rows: Sequence[Tokens]) -> Table:
    width = max(map(len, rows))
    return np.array([[*row, *[BOUNDARY] * (width - len(row))] for row in rows], np.uint16)
