"""Ridge regression."""

from collections.abc import Callable

import torch
from torch import Tensor


def ridge(inputs: Tensor, targets: Tensor, penalty: float) -> Callable[[Tensor], Tensor]:
    """Fits `targets`, [..., output], to `inputs`, [..., input], and returns the predictor."""
    x, y = inputs.flatten(0, -2), targets.flatten(0, -2)
    centre, mean = x.mean(0), y.mean(0)
    x = x - centre
    weights = torch.linalg.solve(x.T @ x + penalty * torch.eye(x.shape[1]), x.T @ (y - mean))
    return lambda new: mean + (new - centre) @ weights
