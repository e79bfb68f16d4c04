import shutil
from pathlib import Path

import pytest
import skimage.data

from manycap.engine.images import preprocess_file
from manycap.engine.model import Model
from manycap.settings import Settings
from serving import running_server


@pytest.fixture(scope="session")
def photos():
    """Real photos that scikit-image ships, by subject."""
    names = {
        "cat": "chelsea.png",
        "coffee": "coffee.png",
        "motorcycle": "motorcycle_left.png",
        "astronaut": "astronaut.png",
        "rocket": "rocket.jpg",
        "cameraman": "camera.png",
    }
    return {subject: Path(skimage.data.data_dir) / name for subject, name in names.items()}


@pytest.fixture(scope="session")
def cat(photos):
    return photos["cat"].read_bytes()


@pytest.fixture(scope="session")
def model():
    return Model(Settings())


@pytest.fixture(scope="session")
def features(model, photos):
    return {
        subject: model.encode([preprocess_file(file, 10**8)])[0] for subject, file in photos.items()
    }


@pytest.fixture(scope="session")
def server():
    with running_server() as client:
        yield client


@pytest.fixture
def java():
    if not shutil.which("java"):
        pytest.skip("pycocoevalcap needs Java.")
