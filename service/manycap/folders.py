"""The photos in a folder, and the text files beside them that hold their captions."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp"),
    *(".tif", ".tiff", ".avif", ".heic", ".heif", ".hif"),
)
# What Synology, macOS archives and Windows keep beside photos, without a leading dot.
_SYSTEM_FOLDERS = {"@eaDir", "__MACOSX", "$RECYCLE.BIN", "System Volume Information"}


def is_photo(name: str) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES) and not name.startswith(".")


def visible_files(folder: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """At any depth, in order of name. Links to folders are followed, each folder once."""
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(filter(_is_visible, folders))
        yield from (Path(parent, name) for name in sorted(filter(_is_visible, names)))


def sidecars(photos: Iterable[Path]) -> dict[Path, Path]:
    """`a.jpg` has `a.txt`, or `a.jpg.txt` if another of `photos`, as `a.png`, would share that."""
    stems = {photo: (photo.parent, photo.stem.casefold()) for photo in photos}
    sharing = Counter(stems.values())
    return {
        photo: photo.with_name(f"{photo.name if sharing[stem] > 1 else photo.stem}.txt")
        for photo, stem in stems.items()
    }


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS
