"""Flickr's token file, and a style's sentences, one a line."""

import re
from pathlib import Path

from manycap.dataset.columns import Columns
from manycap.dataset.rows import PhotoFinder, Row, numbered_lines, photo_folders, read_text, tidy
from manycap.dataset.tables import find_header, table_rows
from manycap.folders import PHOTO_SUFFIXES

_SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, PHOTO_SUFFIXES))})\b", re.IGNORECASE)
# One name in Flickr8k's own file ends in ".jpg.1".
_TOKEN = re.compile(rf"([^\t]+?{_SUFFIX.pattern}(?:\.\d+)?)#\d+(?:\s+([^\t]*))?", re.IGNORECASE)
_QUOTED_BY_A_SPREADSHEET = re.compile(r'"((?:[^"]|"")*)"')


def text_rows(file: Path) -> list[Row]:
    text = read_text(file)
    lines = numbered_lines(text)
    if any(_TOKEN.fullmatch(line) for _, line in lines):
        return _flickr_rows(file, lines)
    # A table that has lost its header must not pass for a style's sentences.
    naming_photos = sum(bool(_SUFFIX.search(line)) for _, line in lines)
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
            text = tidy(token[2] or "")
            if quoted := _QUOTED_BY_A_SPREADSHEET.fullmatch(text):
                text = quoted[1].replace('""', '"')
            rows.append(Row(where, text, find(name), split=splits.get(name, "")))
    return rows
