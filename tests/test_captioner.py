import io
import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image

from manycap import Captioner
from manycap.errors import BadQuery, BrokenImage, NotAnImage


@pytest.fixture
def captioner(model, monkeypatch):
    monkeypatch.setattr("manycap.captioner.Model", lambda settings: model)
    return Captioner(threads=1, max_queue=1)


def test_importing_the_package_loads_no_library():
    code = "import sys, manycap; print(*{'numpy', 'PIL', 'pydantic'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()


def test_a_program_that_leaves_an_iterator_unfinished_ends_cleanly(photos):
    code = (
        "import sys; from manycap import Captioner\n"
        "replies = Captioner(threads=2).caption_many([sys.argv[1]] * 50)\n"
        "print(next(replies).captions[0].text)"
    )
    assert b"cat" in subprocess.check_output([sys.executable, "-c", code, photos["cat"]])


def test_a_path_bytes_and_a_pil_image_get_the_servers_reply(captioner, server, photos, cat):
    sources = [photos["cat"], str(photos["cat"]), cat, Image.open(photos["cat"])]
    expected = server.reply(cat, n=2, seed=5)
    for source in sources:
        assert captioner.caption(source, n=2, seed=5).model_dump() == expected


@pytest.mark.parametrize("kind", ["sideways", "CMYK", "transparent palette", "16-bit"])
def test_a_pil_image_is_seen_as_its_file_is(captioner, photos, kind):
    image, file = Image.open(photos["cat"]).resize((120, 80)), io.BytesIO()
    if kind == "sideways":
        exif = Image.Exif()
        exif[0x0112] = 6
        image.rotate(90, expand=True).save(file, "PNG", exif=exif)
    elif kind == "CMYK":
        image.convert("CMYK").save(file, "TIFF")
    elif kind == "16-bit":
        Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 257).save(file, "PNG")
    else:
        image.quantize(4).save(file, "PNG", transparency=0)
    of_file, of_image = captioner.caption_many([file.getvalue(), Image.open(file)], seed=0)
    assert of_image.captions == of_file.captions


def test_many_photos_come_back_in_order_with_errors_in_place(captioner, cat, tmp_path):
    sources = [b"text", cat, tmp_path / "gone.jpg", b"", cat[:999]]
    kinds = [type(result).__name__ for result in captioner.caption_many(sources)]
    assert kinds == ["NotAnImage", "Reply", "FileNotFoundError", "BrokenImage", "BrokenImage"]


def test_an_endless_source_is_read_only_a_little_ahead_and_leaves_no_thread(captioner, cat):
    before, taken = set(threading.enumerate()), itertools.count()
    replies = captioner.caption_many(cat for _ in taken)
    assert "cat" in next(replies).captions[0].text
    replies.close()
    assert next(taken) == 3
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    ("photo", "options", "error", "message"),
    [
        (b"text", {}, NotAnImage, "not an image"),
        (Image.new("RGB", (0, 0)), {}, BrokenImage, "empty"),
        (np.zeros((9, 9, 3), np.uint8), {}, TypeError, "not ndarray"),
        (b"text", {"n": 0}, BadQuery, "n: "),
        (b"text", {"beams": 2}, BadQuery, "beams"),
        (b"text", {"style": "no-such"}, BadQuery, "style"),
    ],
)
def test_a_mistake_is_raised_by_name(captioner, photo, options, error, message):
    with pytest.raises(error, match=message):
        captioner.caption(photo, **options)
