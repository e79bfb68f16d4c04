"""The Transformer decoder, and what every head that reads an image has in common."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from manycap.engine.features import FEATURE_WIDTH
from manycap.engine.vocabulary import BOUNDARY, PADDING, padded_rows
from manycap.training.networks.expected_words import ExpectedWords
from manycap.training.networks.layers import (
    Attended,
    ChannelDropout,
    CrossAttention,
    FeedForward,
    SelfAttention,
    Sizes,
    future_mask,
)


class Decoded(NamedTuple):
    logits: Tensor  # [row, position, token]
    cache: list[Attended]
    attention: list[Tensor]  # a layer each: [photo, head, row and position, region]


class Decoder(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        layers = range(sizes.decoder_layers)
        self.scale = sizes.width**0.5
        self.tokens = nn.Embedding(sizes.vocabulary, sizes.width)
        self.positions = nn.Embedding(sizes.max_tokens, sizes.width)
        self.self_attentions = nn.ModuleList(SelfAttention(sizes) for _ in layers)
        self.cross_attentions = nn.ModuleList(CrossAttention(sizes) for _ in layers)
        self.feed_forwards = nn.ModuleList(FeedForward(sizes, 4) for _ in layers)
        self.norm = nn.LayerNorm(sizes.width)
        nn.init.normal_(self.tokens.weight, std=0.02)
        nn.init.normal_(self.positions.weight, std=0.01)

    def embed(self, tokens: Tensor, positions: Tensor | None = None) -> Tensor:
        if positions is None:
            positions = torch.arange(tokens.shape[1], device=tokens.device)
        return (self.tokens(tokens) + self.positions(positions)) * self.scale

    def remember(self, regions: Tensor) -> list[Attended]:
        return [
            cast(CrossAttention, layer).attention.remember(regions)
            for layer in self.cross_attentions
        ]

    def forward(
        self, x: Tensor, image: Sequence[Attended], cache: Sequence[Attended] = ()
    ) -> Decoded:
        """Decodes whole captions or, given a `cache`, the one position that follows it."""
        x, extended, attention = self.states(x, image, cache)
        return Decoded(nn.functional.linear(x, self.tokens.weight), extended, attention)

    def states(
        self,
        x: Tensor,
        image: Sequence[Attended],
        cache: Sequence[Attended] = (),
        padding: Tensor | None = None,
    ) -> tuple[Tensor, list[Attended], list[Tensor]]:
        mask = None if cache else future_mask(x)
        extended, attention = [], []
        for layer, feed in enumerate(self.feed_forwards):
            x, memory = self.self_attentions[layer](x, mask, cache[layer] if cache else None)
            x, weights = self.cross_attentions[layer](x, image[layer], padding)
            x = feed(x)
            extended.append(memory)
            attention.append(weights)
        return self.norm(x), extended, attention


class CaptionNetwork(nn.Module):
    """A projection of Swin-T's features, a head's own encoder, and the decoder."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.project = nn.Sequential(
            ChannelDropout(2 * sizes.dropout), nn.Linear(FEATURE_WIDTH, sizes.width)
        )
        self.cue_encoder = nn.Sequential(
            nn.Linear(sizes.width, sizes.width), nn.LayerNorm(sizes.width)
        )
        self.decoder = Decoder(sizes)
        self.expected_words = ExpectedWords(sizes)

    def start_from(self, trained: "CaptionNetwork") -> None:
        """Takes all that the heads have in common."""
        for part in ("project", "cue_encoder", "decoder", "expected_words"):
            self.get_submodule(part).load_state_dict(trained.get_submodule(part).state_dict())

    def encode(self, features: Tensor, kept: Tensor | None = None) -> Tensor:
        """Returns [photo, region, width]: every region, or those that `kept` lists."""
        raise NotImplementedError

    def remember(self, regions: Tensor) -> list[Attended]:
        """The image's keys and values for each layer that reads it."""
        return self.decoder.remember(regions)

    def encode_cues(self, cues: Tensor) -> Tensor:
        """Stands in for the regions of a photo that we lack, given words of its other captions."""
        return self.cue_encoder(self.decoder.tokens(cues) * self.decoder.scale)


def inputs_for(targets: Tensor) -> Tensor:
    """The token before each target."""
    return nn.functional.pad(targets[:, :-1], (1, 0), value=BOUNDARY).clamp(min=0)


def padded(rows: Sequence[Sequence[int]]) -> Tensor:
    return torch.from_numpy(padded_rows(rows))


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    # On a CPU in bfloat16, the gradient of PyTorch's own `log_softmax` takes four times as long.
    return negative_log(logits.softmax(-1), targets)


def negative_log(probabilities: Tensor, targets: Tensor) -> Tensor:
    """Nats for each target, and zero for padding."""
    chosen = probabilities.gather(-1, targets.clamp(min=0)[..., None])[..., 0]
    return -(chosen.float() + 1e-30).log().masked_fill(targets == PADDING, 0)
