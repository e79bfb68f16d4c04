"""A run's folder: what it was started with, and the weights that it has reached."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from manycap.engine.bundle import Bundle, HeadEntry
from manycap.errors import DataError
from manycap.files import replacing

_FORMAT = 1
_RECORD = "run.json"


class Run(BaseModel):
    format: int = _FORMAT
    preset: str
    variant: str
    init: Path | None
    init_model: str | None
    styles_anew: bool = False  # DRGCap starts from scratch, although the other heads are `init`'s
    data: str  # a digest of the photos and their captions
    heads: dict[str, HeadEntry] = {}

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            run = cls.model_validate_json((folder / _RECORD).read_bytes())
        except (OSError, ValueError) as error:
            raise DataError(
                f"{folder} is not a folder that `manycap train` wrote: {error}"
            ) from None
        if run.format > _FORMAT:
            raise DataError(f"{folder / _RECORD} was written by a newer version. Upgrade manycap.")
        return run

    def save(self, folder: Path) -> None:
        with replacing(folder / _RECORD) as file:
            file.write_text(self.model_dump_json(indent=2), "utf-8")

    def started_or_resumed(self, folder: Path) -> Self:
        if not (folder / _RECORD).exists():
            if folder.exists() and any(folder.iterdir()):
                raise DataError(f"{folder} holds other files. Give --out a new or empty folder.")
            folder.mkdir(parents=True, exist_ok=True)
            self.save(folder)
            return self
        stored = self.load(folder)
        options = {
            "preset": "--preset",
            "variant": "--variant",
            "init_model": "--init",
            "styles_anew": "--init",
            "data": "--data or --text",
        }
        for field, option in options.items():
            if getattr(stored, field) != getattr(self, field):
                raise DataError(
                    f"{folder} was started with another {option}. "
                    "Use the same to resume, or a new --out."
                )
        return self.model_copy(update={"heads": stored.heads})

    def init_bundle(self) -> Bundle | None:
        if self.init is None:
            return None
        bundle = Bundle(self.init)
        if bundle.manifest.model != self.init_model:
            raise DataError(
                f"The run started from {self.init_model}, which {self.init} no longer holds."
            )
        return bundle


def weights_file(folder: Path, head: str) -> Path:
    """A head's latest averaged weights, whether or not its training has finished."""
    return folder / head / "weights.safetensors"
