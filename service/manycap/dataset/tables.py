"""CSV and TSV files, as spreadsheets save them."""

import csv
import io
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from manycap.dataset.columns import Columns
from manycap.dataset.rows import PhotoFinder, Row, numbered_lines
from manycap.errors import DataError

_SEPARATORS = "\t;|,"
_HEADER_WITHIN = 50  # lines that are not blank


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def find_header(text: str) -> Header | None:
    """The first line that names the columns. It also settles the separator."""
    for number, line in numbered_lines(text)[:_HEADER_WITHIN]:
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                if Columns.of(names).usable:
                    return Header(number, separator, names)
    return None


def table_rows(file: Path, text: str) -> list[Row]:
    if not (header := find_header(text)):
        raise DataError(
            f"{file} has no header that names its columns. Add one: image,caption "
            "(or style,caption for sentences with no photo)."
        )
    lines = list(io.StringIO(text, newline=None))[header.line - 1 :]
    names, *records = _records(file, lines, header)
    columns, find = Columns.of(names), PhotoFinder(file)
    # A spreadsheet pads the header to the widest row.
    width = max(place for place, name in enumerate(names, 1) if name.strip())
    rows = []
    for number, cells in enumerate(records, header.line + 1):
        if not "".join(cells).strip() or Columns.of(cells) == columns:  # Joined files repeat it.
            continue
        for row in columns.rows(cells, f"row {number}", find):
            if "".join(cells[width:]).strip():
                fault = f"it has more cells than the header; quote text with a {header.separator!r}"
                row = replace(row, fault=fault)
            # Beside an image column, `id` is as likely to number the rows as the photos.
            rows.append(replace(row, id=None) if row.photo else row)
    return rows


def _records(file: Path, lines: list[str], header: Header) -> list[list[str]]:
    records: list[list[str]] = []
    try:
        records.extend(
            csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
        )
    except csv.Error:
        if header.separator == "\t":  # Spreadsheets quote a TSV's cells; most programs do not.
            return [line.rstrip("\n").split("\t") for line in lines]
        raise DataError(
            f"{file}, row {header.line + len(records)}: a quotation mark is out of place. "
            "Put the cell in quotation marks, and double those inside it."
        ) from None
    return records
