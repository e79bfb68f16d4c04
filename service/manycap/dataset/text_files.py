"""Flickr's token file, and a style's sentences, one a line."""

import re
from pathlib import Path

from manycap.dataset.columns import Columns
from manycap.dataset.rows import PhotoFinder, Row, numbered_lines, photo_folders, read_text, tidy
from manycap.dataset.tables import find_header, table_rows
from manycap.folders import PHOTO_SUFFIXES

_PHOTO_NAME = rf"[^\t]+?(?:{'|'.join(map(re.escape, PHOTO_SUFFIXES))})"
# One name in Flickr8k's own file ends in ".jpg.1".
_TOKEN = re.compile(rf"({_PHOTO_NAME}(?:\.\d+)?)#\d+(?:\s+(.*))?", re.IGNORECASE)
_STARTS_WITH_A_PHOTO = re.compile(rf"{_PHOTO_NAME}\b", re.IGNORECASE)


def text_rows(file: Path) -> list[Row]:
    text = read_text(file)
    lines = numbered_lines(text)
    if any(_TOKEN.fullmatch(line) for _, line in lines):
        return _flickr_rows(file, lines)
    # A table that has lost its header must not pass for a style's sentences.
    naming_photos = sum(bool(_STARTS_WITH_A_PHOTO.match(line)) for _, line in lines)
    if find_header(text) or naming_photos > len(lines) / 2:
        return table_rows(file, text)
    columns, find = Columns.of(["style", "text"]), PhotoFinder(file)
    return [
        row
        for number, line in lines
        for row in columns.rows([file.stem, line], f"line {number}", find)
    ]


def _flickr_rows(file: Path, lines: list[tuple[int, str]]) -> list[Row]:
    """With Flickr8k's lists of splits beside the file, photos on none of them are left out."""
    splits = {
        name: split
        for split in ("train", "dev", "test")
        if (listed := file.with_name(f"Flickr_8k.{split}Images.txt")).exists()
        for _, name in numbered_lines(read_text(listed))
    }
    find, rows = PhotoFinder(file, also=photo_folders(file.absolute().parent.parent)), []
    for number, line in lines:
        where = f"line {number}"
        if not (token := _TOKEN.fullmatch(line)):
            rows.append(Row(where, line, fault="it is not `photo.jpg#0`, a tab and a caption"))
        elif (name := token[1]) in splits or not splits:
            rows.append(Row(where, tidy(token[2] or ""), find(name), split=splits.get(name, "")))
    return rows
