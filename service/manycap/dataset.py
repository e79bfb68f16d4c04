"""Captioned photos in Karpathy's format, and captions that have no photo."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from manycap.errors import DataError

_Caption = Annotated[str, StringConstraints(pattern=r"\w")]
_Model = TypeVar("_Model", bound=BaseModel)


@dataclass(frozen=True)
class Photo:
    id: int | str
    path: Path
    split: str
    captions: tuple[str, ...]


class _Sentence(BaseModel):
    raw: _Caption


class _Image(BaseModel):
    filename: str
    filepath: str = ""
    cocoid: int | None = None
    split: Literal["train", "restval", "val", "test"]
    sentences: list[_Sentence] = Field(min_length=1)


class _Karpathy(BaseModel):
    images: list[_Image]


class _TextLine(BaseModel):
    captions: list[_Caption] = Field(min_length=2)


def read_photos(file: Path) -> list[Photo]:
    """Photos lie at `filepath/filename`, relative to the JSON file."""
    photos = [
        Photo(
            id=image.filename if image.cocoid is None else image.cocoid,
            path=file.parent / image.filepath / image.filename,
            split="train" if image.split == "restval" else image.split,
            captions=tuple(sentence.raw for sentence in image.sentences),
        )
        for image in _parse(_Karpathy, file.read_text("utf-8-sig", "replace"), f"{file}").images
    ]
    if missing := [str(photo.path) for photo in photos if not photo.path.is_file()]:
        raise DataError(f"{file} names {len(missing):,} missing photos: {', '.join(missing[:5])}")
    return photos


def in_split(photos: list[Photo], split: str) -> list[Photo]:
    if not (chosen := [photo for photo in photos if photo.split == split]):
        present = ", ".join(sorted({photo.split for photo in photos})) or "none"
        raise DataError(f"The data has no photo in the split '{split}'. Its splits: {present}.")
    return chosen


def read_text_only(file: Path) -> list[list[str]]:
    """JSON lines, each with two or more `captions` of one photo."""
    return [
        _parse(_TextLine, line, f"{file}, line {number}").captions
        for number, line in enumerate(file.read_text("utf-8-sig", "replace").split("\n"), 1)
        if line.strip()
    ]


def _parse(model: type[_Model], text: str, where: str) -> _Model:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()]
        raise DataError(f"{where} is not in the expected format. {'; '.join(faults[:5])}") from None
