"""Where captions go. Each output knows which photos it already has."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO, Protocol

from filelock import lock_descriptor

from manycap.batch.records import CsvRows, JsonLines, Records
from manycap.engine.query import Query, Reply
from manycap.errors import ManycapError
from manycap.files import replacing
from manycap.folders import Sidecars

_FORMATS = {".jsonl": JsonLines, ".csv": CsvRows}


class Output(Protocol):
    def has(self, photo: Path) -> bool: ...

    def write(self, photo: Path, reply: Reply) -> None:
        """Raises `OSError` for a fault of this photo's alone."""


class StandardOutput:
    def __init__(self, query: Query) -> None:
        self._records = JsonLines(query)

    def has(self, photo: Path) -> bool:
        return False

    def write(self, photo: Path, reply: Reply) -> None:
        with _ending_the_run("The output"):
            print(self._records.encode(photo, reply).decode(), end="", flush=True)


class SidecarFiles:
    def __init__(self, overwrite: bool) -> None:
        self._overwrite = overwrite
        self._in_folder = cache(lambda folder: Sidecars(os.listdir(folder)))
        self.under_whole_names = 0

    def has(self, photo: Path) -> bool:
        return not self._overwrite and os.path.isfile(photo) and os.path.lexists(self._of(photo))

    def write(self, photo: Path, reply: Reply) -> None:
        sidecar = self._of(photo)
        try:
            with replacing(sidecar) as draft:  # The next run would keep half a sidecar.
                draft.write_text("".join(f"{each.text}\n" for each in reply.captions), "utf-8")
        except OSError as error:
            raise OSError(error.errno, f"Its sidecar cannot be written: {error.strerror}") from None
        self.under_whole_names += sidecar.stem != photo.stem

    def _of(self, photo: Path) -> Path:
        return self._in_folder(photo.parent).of(photo)


class RecordFile:
    """Only ever appended to, so a kill can harm nothing but its last record."""

    def __init__(self, file: BinaryIO, records: Records, model: str) -> None:
        self._file, self._records, self._model = file, records, model
        self._paths: set[str] = set()
        file.seek(0)
        whole, ending = self._read()
        file.truncate(whole)
        self._append(ending if whole else records.header)

    def has(self, photo: Path) -> bool:
        return self._records.path(photo) in self._paths

    def write(self, photo: Path, reply: Reply) -> None:
        self._append(self._records.encode(photo, reply))

    def _append(self, data: bytes) -> None:
        with _ending_the_run(self._file.name):
            self._file.write(data)
            self._file.flush()

    def _read(self) -> tuple[int, bytes]:
        """The length of the whole records, and the line break that the last one may lack."""
        whole, line, ending = 0, 1, b""
        # A power cut may pad a file with zeros.
        for record in self._records.split(
            filter(None, (text.rstrip(b"\0") for text in self._file))
        ):
            try:
                written = self._records.decode(record) if record.strip() else None
            except ValueError:
                if self._records.could_begin_with(record, first=not whole):
                    break
                raise self._refusal(f"Line {line} is not as `manycap caption` writes it.") from None
            if written:
                self._check(written.query, written.model)
                self._paths.add(written.path)
            whole, line = whole + len(record), line + record.count(b"\n")
            ending = b"" if record.endswith(b"\n") else b"\n"
        return (whole, ending) if self._paths else (0, b"")

    def _check(self, query: str, model: str) -> None:
        if query != self._records.query:
            raise self._refusal(f"It has the options {query!r}, not {self._records.query!r}.")
        if model != self._model:
            raise self._refusal(f"It is from the model {model!r}, not {self._model!r}.")

    def _refusal(self, reason: str) -> ManycapError:
        return ManycapError(
            f"{self._file.name} cannot be carried on. {reason} "
            "Name another --output, or add --overwrite to start it again."
        )


@contextmanager
def record_file(path: Path, query: Query, model: str, overwrite: bool) -> Iterator[RecordFile]:
    if (suffix := path.suffix.lower()) not in _FORMATS:
        raise ManycapError(f"--output must end in {' or '.join(_FORMATS)}.")
    records = _FORMATS[suffix](query)
    with _ending_the_run(str(path)):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            if not lock_descriptor(file.fileno(), blocking=False):
                raise ManycapError(f"Another run is writing {path}. Wait for it, or stop it.")
            if overwrite:
                file.truncate(0)
            yield RecordFile(file, records, model)


@contextmanager
def _ending_the_run(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise SystemExit(1) from None  # The reader, as `head`, has all that it wants.
    except OSError as error:
        raise ManycapError(f"{name} cannot be written: {error.strerror}.") from None
