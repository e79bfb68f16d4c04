"""The one path from a file's bytes to the backbone's input, for serving and for training."""

import io
from pathlib import Path

import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from manycap.errors import BrokenImage, DataError, ImageTooLarge, NotAnImage, RequestError

Pixels = NDArray[np.uint8]  # [SIDE, SIDE, 3], RGB

SIDE = 224
# Bundles and feature caches record this name. Change it whenever an ordinary photo's pixels change.
PREPROCESSING = "draft-squash-bicubic-224"
# Pillow's JPEG decoder also opens MPO.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
_DAMAGED = "The image is damaged or cut off. Send the whole file."

Image.init()
pi_heif.register_heif_opener()
# `preprocess` has its own limit, which may be above Pillow's.
Image.MAX_IMAGE_PIXELS = None


def preprocess(data: bytes, max_pixels: int) -> Pixels:
    """Returns what a viewer would show, squashed to the backbone's size."""
    if not data:
        raise BrokenImage(
            "The image is empty. Send the file's bytes: curl --data-binary @photo.jpg"
        )
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            _check_size(image, max_pixels)
            image.draft(None, (SIDE, SIDE))  # JPEG decodes at 1/2, 1/4 or 1/8 size for little cost
            ImageOps.exif_transpose(image, in_place=True)
            return np.asarray(_as_rgb(image).resize((SIDE, SIDE), Image.Resampling.BICUBIC))
    except ImageTooLarge:
        raise
    except UnidentifiedImageError:
        if _has_known_signature(data):
            raise BrokenImage(_DAMAGED) from None
        raise NotAnImage(
            f"This is not an image in a known format. Send one of: {', '.join(FORMATS)}."
        ) from None
    except Exception as error:  # Decoders report damage with almost any exception type.
        raise BrokenImage(_DAMAGED) from error


def preprocess_file(file: Path, max_pixels: int) -> Pixels:
    try:
        return preprocess(file.read_bytes(), max_pixels)
    except RequestError as error:
        raise DataError(f"{file}: {error}") from error


def _has_known_signature(data: bytes) -> bool:
    return any(
        accepts and accepts(data[:16]) for _, accepts in map(Image.OPEN.__getitem__, FORMATS)
    )


def _check_size(image: Image.Image, max_pixels: int) -> None:
    if (pixels := image.width * image.height) > max_pixels:
        raise ImageTooLarge(
            f"The image has {pixels:,} pixels; the limit is {max_pixels:,}. Scale it down."
        )


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # `convert` would clip 16-bit grey to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F":  # and would show 0 to 1 as black
        image = Image.fromarray((np.asarray(image).clip(0, 1) * 255).round().astype(np.uint8))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")
