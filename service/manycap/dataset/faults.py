"""Finds all that is wrong with a data set, so that one round of corrections is enough."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from manycap.dataset.rows import Row
from manycap.dataset.splits import named_split
from manycap.errors import DataError

_MOST_LISTED = 200


def check(path: Path, rows: Sequence[Row], need_photos: bool) -> None:
    if faults := list(dict.fromkeys(_faults(rows, need_photos))):
        more = [f"and {len(faults) - _MOST_LISTED:,} more"] if len(faults) > _MOST_LISTED else []
        listed = "".join(f"\n  {fault}" for fault in faults[:_MOST_LISTED] + more)
        raise DataError(f"{path} cannot be used. Correct or remove these:{listed}")


def _faults(rows: Sequence[Row], need_photos: bool) -> Iterator[str]:
    exists = cache(os.path.isfile)
    styled_ids = {row.id for row in rows if row.style and row.id is not None}
    only_sentences = any(row.style for row in rows) and not any(row.photo for row in rows)
    with_plain_captions = {row.photo for row in rows if row.photo and not row.style}
    first_splits: dict[tuple[Path | None, int], Row] = {}
    for row in rows:
        if row.fault:
            yield f"{row.where}: {row.fault}"
            continue
        if not re.search(r"\w", row.text):
            yield f"{row.where}: the caption is empty"
        if row.style:
            if not re.fullmatch(r"[\w-]+", row.style):
                yield f"{row.where}: the style {row.style!r} may have only letters, digits, - and _"
        elif not row.photo:
            if not only_sentences and row.id not in styled_ids:
                yield f"{row.where}: it names no photo"
        elif need_photos and not exists(row.photo):
            yield f"{row.where}: the photo is missing: {str(row.photo)!r}"
        if row.split and not named_split(row.split):
            yield f"{row.where}: the split {row.split!r} is not train, val or test"
        elif row.split and row.photo in with_plain_captions:
            first = first_splits.setdefault((row.photo, row.entry), row)
            if named_split(first.split) != named_split(row.split):
                yield f"{row.where}: {first.where} puts the same photo in {first.split!r}"
