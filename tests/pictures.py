"""Image files for tests and benchmarks."""

import io
import struct
import zlib
from pathlib import Path

from PIL import ExifTags, Image

# pi-heif cannot encode. This is a drawn pattern, stored as a grid of tiles as phones do.
HEIC = Path(__file__).with_name("data") / "tiles.heic"


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def stored_sideways(image, kind="PNG", **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(image.transpose(Image.Transpose.ROTATE_90), kind, exif=exif, **options)


def png_claiming(side):
    png = saved(Image.new("RGB", (1, 1)))
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def every_kind(photo):
    """A small file of each format, and of each way to store it that has its own decoder path."""
    small = photo.convert("RGB").resize((96, 64))
    return {
        **{
            kind: saved(small, kind)
            for kind in ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
        },
        **{
            f"{kind} of three frames": saved(
                small, kind, save_all=True, append_images=[small.rotate(180), small.rotate(90)]
            )
            for kind in ("MPO", "PNG", "WEBP", "GIF", "TIFF", "AVIF")
        },
        "HEIC": HEIC.read_bytes(),
        "progressive JPEG": stored_sideways(small, "JPEG", progressive=True),
        "CMYK JPEG": saved(small.convert("CMYK"), "JPEG"),
        "lossless WebP": saved(small.convert("RGBA"), "WEBP", lossless=True),
        "LZW TIFF": saved(small, "TIFF", compression="tiff_lzw"),
        "JPEG TIFF": saved(small, "TIFF", compression="jpeg"),
        "fax TIFF": saved(small.convert("1"), "TIFF", compression="group4"),
    }
