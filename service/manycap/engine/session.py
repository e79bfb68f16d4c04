"""A loaded graph. Its outputs stay on its device unless they are asked for."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from onnxruntime import InferenceSession, OrtValue

_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class Session:
    def __init__(self, session: InferenceSession, device: str) -> None:
        self._session, self._device = session, device
        self.inputs = {value.name: _FLOATS.get(value.type) for value in session.get_inputs()}
        self._outputs = [value.name for value in session.get_outputs()]

    def run(self, inputs: Mapping[str, Any], on_host: Collection[str]) -> dict[str, Any]:
        """Inputs are arrays, or outputs of an earlier call. Those `on_host` come as arrays."""
        binding = self._session.io_binding()
        # A binding does not keep alive the arrays that it points to.
        arrays = {
            name: np.ascontiguousarray(values, self.inputs[name])
            for name, values in inputs.items()
            if not isinstance(values, OrtValue)
        }
        for name, values in inputs.items():
            if name in arrays:
                binding.bind_cpu_input(name, arrays[name])
            else:
                binding.bind_ortvalue_input(name, values)
        for name in self._outputs:
            binding.bind_output(name, "cpu" if name in on_host else self._device)
        binding.synchronize_inputs()
        self._session.run_with_iobinding(binding)
        outputs = dict(zip(self._outputs, binding.get_outputs(), strict=True))
        for name in on_host:
            values = outputs[name].numpy()
            outputs[name] = values.astype(
                np.float32 if values.dtype == np.float16 else values.dtype
            )
        return outputs
