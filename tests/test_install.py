import shutil
import subprocess
import sys
from pathlib import Path

from serving import running_server

ROOT = Path(__file__).parents[1]


def test_the_wheel_serves_from_a_new_environment_without_torch(tmp_path, cat):
    programs = tmp_path / "venv" / "bin"
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True
    )
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run(
        [programs / "pip", "install", "-q", "--no-compile", *tmp_path.glob("*.whl")], check=True
    )
    assert not list(programs.parent.rglob("site-packages/torch"))

    with running_server(programs / "manycap", cwd=tmp_path) as server:
        assert len(set(server.texts(cat, n=20))) == 20
    refusal = subprocess.run(
        [programs / "manycap", "export", "run", "--out", "bundle"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "pip install '.[train]'" in refusal.stderr
    shutil.rmtree(programs.parent)
