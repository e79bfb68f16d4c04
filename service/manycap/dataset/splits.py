"""Which split each photo is in."""

import hashlib
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from manycap.dataset.rows import Row

_SPELLINGS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_TENTHS = ("train",) * 8 + ("val", "test")


def named_split(name: str) -> str | None:
    return _SPELLINGS.get(name.strip().lower())


def photo_splits(rows: Sequence[Row], names: dict[Path, str]) -> dict[Path, str]:
    """As the rows give them, else as the folders do, else drawn from the photos' names."""
    if any(row.split for row in rows):
        given = {row.photo: named_split(row.split) for row in reversed(rows) if row.split}
        return {photo: given.get(photo) or "train" for photo in names}
    by_folder = {photo: split for photo, name in names.items() if (split := _folder_split(name))}
    if len(by_folder) == len(names):  # Beside bus/ and car/, train/ is no split.
        return by_folder
    return {photo: _drawn_split(name) for photo, name in names.items()}


def _folder_split(name: str) -> str | None:
    folders = [] if os.path.isabs(name) else name.split("/")[:-1]
    return next(filter(None, map(named_split, folders)), None)


def _drawn_split(name: str) -> str:
    """Depends on this name alone, so that no photo changes its split when others are added."""
    spelling = unicodedata.normalize("NFC", name).encode(errors="surrogateescape")
    return _TENTHS[int.from_bytes(hashlib.sha256(spelling).digest()) % len(_TENTHS)]
