"""The one wrapper around ONNX Runtime."""

import ctypes
import sys
from pathlib import Path

import onnx.parser
import onnxruntime
from onnxruntime import InferenceSession

from manycap.engine.graphs import filled_graph
from manycap.engine.weights import StoredWeights
from manycap.errors import ManycapError

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


class Runtime:
    def __init__(self, device: str, precision: str) -> None:
        self.device = "cuda" if device != "cpu" and _finds_gpu() else "cpu"
        if self.device == "cuda":
            onnxruntime.preload_dlls()  # those that the extra `cuda` installs
            # Without its libraries, ONNX Runtime only warns, and runs on the CPU.
            if _CUDA not in self._open(_probe_graph()).get_providers():
                self.device = "cpu"
        if device == "cuda" and self.device != "cuda":
            raise ManycapError(
                "MANYCAP_DEVICE is cuda, but ONNX Runtime cannot use a GPU here. Check the NVIDIA "
                "driver and install manycap's extra `cuda`, or set MANYCAP_DEVICE=cpu."
            )
        self.int8 = self.device == "cpu" and precision == "auto"

    def session(
        self, graph: Path, weights: StoredWeights, may_use_int8: bool = True
    ) -> InferenceSession:
        model = filled_graph(graph, weights, self.int8 and may_use_int8)
        return self._open(model.SerializeToString())

    def _open(self, model: bytes) -> InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # A stream for each core beats sharing cores in a stream.
        options.log_severity_level = 3
        return InferenceSession(model, options, [_CUDA, _CPU] if self.device == "cuda" else [_CPU])


def _finds_gpu() -> bool:
    """Asks the driver first, because ONNX Runtime answers "no" with a screen of errors."""
    if _CUDA not in onnxruntime.get_available_providers():
        return False
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)


def _probe_graph() -> bytes:
    text = '<ir_version: 10, opset_import: ["" : 20]> g (float x) => (float y) { y = Relu(x) }'
    return onnx.parser.parse_model(text).SerializeToString()
