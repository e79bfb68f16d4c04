"""The modules that become a bundle's graphs, and their tracing to ONNX."""

import logging
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from manycap.engine.feature_cache import FEATURE_WIDTH, REGIONS
from manycap.engine.images import SIDE
from manycap.training.networks.decoder import CaptionNetwork, Decoded
from manycap.training.networks.hcva import Gaussian, Hcva

_CHOICES = 16  # More than the widest beam, to leave room for tokens that the rules bar.


class Graph(nn.Module):
    """Takes named inputs and gives named outputs, as its ONNX form does."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def example(self, rows: int, position: int) -> dict[str, Tensor]:
        raise NotImplementedError


class BackboneGraph(Graph):
    def example(self, rows: int, position: int) -> dict[str, Tensor]:
        return {"pixels": torch.randint(256, (rows, SIDE, SIDE, 3), dtype=torch.uint8)}

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"features": self.network(inputs["pixels"])}


class ImageGraph(Graph):
    network: CaptionNetwork

    def example(self, rows: int, position: int) -> dict[str, Tensor]:
        return {"features": torch.randn(1, REGIONS, FEATURE_WIDTH)}

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        regions = self.network.encode(inputs["features"])
        outputs = _numbered("image", self.network.remember(regions))
        if isinstance(self.network, Hcva):
            outputs["g_mean"], outputs["g_log_deviation"] = self.network.global_network.prior(
                regions
            )
        return outputs


class StepGraph(Graph):
    network: CaptionNetwork

    def example(self, rows: int, position: int) -> dict[str, Tensor]:
        sizes, image_graph = self.network.sizes, ImageGraph(self.network)
        image = image_graph(image_graph.example(rows, position))
        shape = (2, rows, sizes.heads, position, sizes.width // sizes.heads)
        inputs = {
            "tokens": torch.randint(sizes.vocabulary, (rows,)),
            "position": torch.tensor([position]),
            **image,
            **_numbered("past", [torch.randn(shape) for _ in _listed("image", image)]),
        }
        if isinstance(self.network, Hcva):
            inputs |= {name: torch.randn(rows, sizes.latent) for name in ("g_noise", "s_noise")}
        return inputs

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        logits, cache, attention = self._decode(inputs)
        log_probs, choices = logits[:, 0].log_softmax(-1).topk(_CHOICES)
        looks = torch.cat(attention, 1).mean(1)[0]  # over layers and heads
        return {
            "log_probs": log_probs,
            "choices": choices,
            "attention": looks,
            **_numbered("present", cache),
        }

    def _decode(self, inputs: dict[str, Tensor]) -> Decoded:
        previous = self.network.decoder.embed(inputs["tokens"][:, None], inputs["position"])
        image, past = _listed("image", inputs), _listed("past", inputs)
        if not isinstance(self.network, Hcva):
            return self.network.decoder(previous, image, past)
        g = Gaussian(inputs["g_mean"], inputs["g_log_deviation"]).at(inputs["g_noise"][:, None])
        return self.network.generate(previous, g, inputs["s_noise"][:, None], image, past)


def _numbered(prefix: str, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}_{layer}": tensor for layer, tensor in enumerate(tensors)}


def _listed(prefix: str, tensors: dict[str, Tensor]) -> list[Tensor]:
    return [tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}_")]


@torch.no_grad()
def trace(graph: Graph, stored: Collection[str], file: Path) -> None:
    """Writes `graph` with the weights named in `stored` left out, as inputs."""
    example, other = graph.eval().example(rows=3, position=5), graph.example(rows=2, position=6)
    # Whatever differs between two examples is a dynamic size.
    dynamic = {
        name: {
            axis: torch.export.Dim.DYNAMIC
            for axis, size in enumerate(tensor.shape)
            if size != other[name].shape[axis]
        }
        for name, tensor in example.items()
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph,
            kwargs={"inputs": example},
            input_names=list(example),
            output_names=list(graph(example)),
            dynamic_shapes={"inputs": dynamic},
            optimize=False,  # It would fold the weights into nameless constants.
            verbose=False,
        )
    assert program is not None
    traced = program.model.graph
    for path, value in list(traced.initializers.items()):
        if (name := path.removeprefix("network.").removeprefix("swin.")) in stored:
            del traced.initializers[path]
            value.name, value.const_value = name, None
            if value.uses():
                traced.inputs.append(value)
    onnxscript.optimizer.optimize(program.model)
    onnx.save_model(_without_notes(program.model_proto), file)


def _without_notes(model: onnx.ModelProto) -> onnx.ModelProto:
    """The exporter notes stack traces, with local paths, on every part."""
    graph = model.graph
    del graph.value_info[:]
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return model
