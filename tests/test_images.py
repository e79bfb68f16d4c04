import io
import random

import numpy as np
import pytest
from PIL import ExifTags, Image

from manycap.engine.images import preprocess
from manycap.errors import BrokenImage, NotAnImage, RequestError

LIMIT = 10**8


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def seen(image, kind="PNG", **options):
    return preprocess(saved(image, kind, **options), LIMIT)


@pytest.fixture(scope="module")
def photo(photos):
    return Image.open(photos["cat"]).convert("RGB")


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_a_sideways_photo_is_turned_upright_once(photo, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = photo.transpose(Image.Transpose.ROTATE_90)
    assert np.array_equal(seen(sideways, kind, exif=exif, lossless=True), seen(photo))


def test_transparency_shows_white(photo):
    cut_out, whitened = photo.convert("RGBA"), photo.copy()
    cut_out.paste((0, 0, 0, 0), (0, 0, 200, 200))
    whitened.paste("white", (0, 0, 200, 200))
    assert np.array_equal(seen(cut_out), seen(whitened))


def test_sixteen_bits_float_and_cmyk_look_like_the_plain_file(photo):
    grey = np.asarray(photo.convert("L"))
    plain = seen(Image.fromarray(grey))
    assert np.array_equal(seen(Image.fromarray(grey.astype(np.uint16) * 257)), plain)
    assert np.array_equal(seen(Image.fromarray(grey.astype(np.float32) / 255), "TIFF"), plain)
    assert np.array_equal(seen(photo.convert("CMYK"), "TIFF"), seen(photo))


def test_a_large_jpeg_decoded_at_reduced_size_stays_close_to_the_full_one(photo):
    large = photo.resize((4000, 3000))
    assert np.abs(seen(large, "JPEG", quality=95).astype(int) - seen(large)).mean() < 1.5


def test_only_the_listed_decoders_run(photo):
    with pytest.raises(NotAnImage):
        seen(photo, "PCX")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"])
def test_damage_gives_a_refusal_or_a_picture_and_never_a_crash(photo, kind):
    whole, generator = saved(photo.resize((64, 48)), kind), random.Random(0)
    with pytest.raises(BrokenImage):
        preprocess(whole[: len(whole) // 2], LIMIT)
    for _ in range(30):
        damaged = bytearray(whole)
        for _ in range(4):
            damaged[generator.randrange(200)] = generator.randrange(256)
        try:
            pixels = preprocess(bytes(damaged), 10**6)
        except RequestError:
            continue
        assert pixels.shape == (224, 224, 3)
