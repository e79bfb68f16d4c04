"""Everything that an operator can set, from `MANYCAP_*` environment variables."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict


def default_bundle() -> Path:
    package = Path(__file__).parent
    in_wheel = package / "models"
    return in_wheel if in_wheel.is_dir() else package.parents[1] / "models"


def _allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "manycap"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MANYCAP_", env_ignore_empty=True)

    models: Path = Field(default_factory=default_bundle)
    cache: Path = Field(default_factory=_user_cache)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "float"] = "auto"
    threads: PositiveInt = Field(default_factory=_allowed_cores)
    max_body_bytes: PositiveInt = 32 * 2**20
    max_pixels: PositiveInt = 120_000_000
    max_batch: PositiveInt | None = None  # 1 on a CPU, 16 on a GPU
    max_queue: PositiveInt = 64
    request_timeout: PositiveFloat = 30.0
