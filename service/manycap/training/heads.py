"""Builds each head's network, empty or from stored weights."""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save

from manycap.engine.bundle import HeadEntry
from manycap.engine.weights import StoredWeights
from manycap.training.networks.decoder import CaptionNetwork
from manycap.training.networks.epspa import Epspa
from manycap.training.networks.hcva import Hcva
from manycap.training.networks.layers import Sizes

# In the order that `train all` takes them: a later head starts from an earlier one's decoder.
NETWORKS: dict[str, Callable[[Sizes], CaptionNetwork]] = {"hcva": Hcva, "epspa": Epspa}


def load_network(head: str, entry: HeadEntry, file: Path) -> CaptionNetwork:
    network = NETWORKS[head](Sizes(**entry.sizes))
    load_weights(network, file)
    return network


def load_weights(network: CaptionNetwork, file: Path) -> None:
    weights = StoredWeights(file)
    network.load_state_dict({name: torch.tensor(weights[name]) for name in weights.names})


def save_float_weights(network: CaptionNetwork, file: Path) -> None:
    partial = file.with_suffix(".partial")
    partial.write_bytes(save({name: values.cpu() for name, values in network.state_dict().items()}))
    partial.replace(file)
