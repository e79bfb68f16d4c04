"""The frozen Swin-T that every head reads."""

from pathlib import Path

import timm
import timm.data
import torch
from torch import Tensor, nn

from manycap.engine.hub import SWIN_T, backbone_weights


class Backbone(nn.Module):
    """Swin-T's last stage, from raw pixels: normalising here keeps it inside the exported graph."""

    mean: Tensor
    std: Tensor

    def __init__(self, cache: Path) -> None:
        super().__init__()
        self.swin = timm.create_model(
            SWIN_T.repository.removeprefix("timm/"),
            pretrained=True,
            pretrained_cfg_overlay={"file": str(backbone_weights(SWIN_T, cache))},
            num_classes=0,
            global_pool="",
        )
        config = timm.data.resolve_model_data_config(self.swin)
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(config[name]))
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:  # uint8 [batch, 224, 224, 3]
        normal = (pixels.to(self.mean.dtype) - self.mean) / self.std
        return self.swin(normal.permute(0, 3, 1, 2)).flatten(1, 2)  # [batch, region, channel]
