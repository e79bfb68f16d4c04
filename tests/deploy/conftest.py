import json

import pytest
import yaml

from deploy.files import CHART
from deploy.processes import run


@pytest.fixture
def helm(program, tmp_path):
    """Runs with a home of its own, so that it cannot reach the developer's cluster."""
    path = program("helm")
    return lambda *arguments, **options: run(path, *arguments, env={"HOME": tmp_path}, **options)


@pytest.fixture
def render(helm):
    """The chart's objects, by kind, for some values."""

    def objects(release="manycap", **values):
        text = helm("template", release, CHART, "-n", "photos", "-f", "-", input=json.dumps(values))
        return {item["kind"]: item for item in yaml.safe_load_all(text)}

    return objects
