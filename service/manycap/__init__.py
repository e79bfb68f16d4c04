"""Captions for photos: `from manycap import Captioner`."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from manycap.captioner import Captioner

__all__ = ["Captioner"]

# Or ONNX Runtime would store a device id, and report each run to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> object:
    """Keeps ONNX Runtime out of `import manycap`, which every command and submodule runs."""
    if name == "Captioner":
        from manycap.captioner import Captioner

        return Captioner
    raise AttributeError(f"module 'manycap' has no attribute {name!r}")
