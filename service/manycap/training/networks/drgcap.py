"""DRGCap (Chen and Xiong 2022): a style classifier, and one generator for all styles."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from manycap.engine.vocabulary import BOUNDARY, PADDING
from manycap.training.networks.decoder import Decoder
from manycap.training.networks.layers import Attended, Encoder, Sizes

FACTUAL = (
    0  # The style of a plain caption. The others count from 1, in the order of `sizes.styles`.
)


class Judgement(NamedTuple):
    logits: Tensor  # [row, style]
    weight_logits: Tensor  # [row, token]: how much each token has to do with the style


class StyleClassifier(nn.Module):
    """Pools by attention. Each token has its own gate, so a long phrase can be attended whole."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        sizes = replace(sizes, width=sizes.width // 2, encoder_layers=2)
        self.tokens = nn.Embedding(sizes.vocabulary, sizes.width)
        self.positions = nn.Embedding(sizes.max_tokens, sizes.width)
        self.neighbours = nn.Linear(3 * sizes.width, sizes.width)
        self.encoder = Encoder(sizes)
        self.attention = nn.Linear(sizes.width, 1)
        self.outputs = nn.ModuleList(nn.Linear(sizes.width, 1) for _ in sizes.styles)
        nn.init.normal_(self.tokens.weight, std=0.1)
        nn.init.normal_(self.positions.weight, std=0.02)

    def forward(self, tokens: Tensor, embedded: Tensor | None = None) -> Judgement:
        """`embedded` stands in for the tokens' embeddings, to pass a gradient to the generator."""
        padding = tokens == PADDING
        x = self.tokens(tokens.clamp(min=0)) if embedded is None else embedded
        x = nn.functional.pad(x.masked_fill(padding[..., None], 0), (0, 0, 1, 1))
        x = x[:, 1:-1] + self.neighbours(torch.cat([x[:, :-2], x[:, 1:-1], x[:, 2:]], -1))
        x = self.encoder(x + self.positions.weight[: x.shape[1]], padding[:, None, None])
        weight_logits = self.attention(x)[..., 0].float()
        weights = weight_logits.sigmoid().masked_fill(padding, 0)[..., None]
        pooled = (weights * x).sum(1) / (1 + weights.sum(1))
        styled = torch.cat([output(pooled) for output in self.outputs], -1).float()
        # Attending to nothing is the evidence for a plain caption.
        return Judgement(torch.cat([2 - weights.sum(1).log1p() * 2, styled], -1), weight_logits)


class StyleWeights(nn.Module):
    """All that the generator holds for one style, so that another can be added without harm."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.token = nn.Parameter(torch.zeros(1, sizes.width))
        self.down = nn.Parameter(torch.randn(sizes.width // 8, sizes.width) * sizes.width**-0.5)
        self.up = nn.Parameter(torch.zeros(sizes.width // 8, sizes.width))


class Source(NamedTuple):
    """What the decoder reads: each row is content, a boundary, then style words."""

    tokens: Tensor  # [row, source]
    style: Tensor  # [row], or [1] for all rows
    keys: Tensor  # [row, source, width], for copying
    layers: Sequence[Attended]


class Written(NamedTuple):
    probabilities: Tensor  # [row, position, token]
    cache: list[Attended]
    pointer: Tensor  # [row, position, source]


class Generator(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.positions = nn.Embedding(2 * sizes.max_tokens, sizes.width)
        self.parts = nn.Embedding(2, sizes.width)
        self.encoder = Encoder(sizes)
        self.decoder = Decoder(sizes)
        self.pointer = nn.Linear(sizes.width, sizes.width)
        self.styles = nn.ModuleList(StyleWeights(sizes) for _ in sizes.styles)
        nn.init.normal_(self.positions.weight, std=0.5)
        nn.init.normal_(self.parts.weight, std=0.5)

    def read(self, tokens: Tensor, style: Tensor) -> Source:
        is_style_word = (tokens == BOUNDARY).long().cumsum(1).clamp(max=1)
        x = self.decoder.tokens(tokens.clamp(min=0)) * self.decoder.scale
        x = x + self.positions(torch.arange(tokens.shape[1], device=tokens.device))
        x = x + self.parts(is_style_word) + self._style_token(style)
        keys = self._adapted(self.encoder(x, (tokens == PADDING)[:, None, None]), style)
        return Source(tokens, style, keys, self.decoder.remember(keys))

    def write(self, embedded: Tensor, source: Source, cache: Sequence[Attended] = ()) -> Written:
        """One softmax covers the vocabulary and the source, so rare words can be copied."""
        padding = (source.tokens == PADDING)[:, None]
        x = embedded + self._style_token(source.style)
        x, extended, _ = self.decoder.states(x, source.layers, cache, padding[:, None])
        x = self._adapted(x, source.style)
        copying = self.pointer(x) @ source.keys.mT * x.shape[-1] ** -0.5
        writing = nn.functional.linear(x, self.decoder.tokens.weight)
        both = torch.cat([writing, copying.masked_fill(padding, -torch.inf)], -1).softmax(-1)
        written, pointer = both[..., : writing.shape[-1]], both[..., writing.shape[-1] :]
        copied = source.tokens.clamp(min=0)[:, None].expand_as(pointer)
        return Written(written.scatter_add(-1, copied, pointer), extended, pointer)

    def _stacked(self, part: str) -> Tensor:
        return torch.cat([getattr(style, part) for style in self.styles])

    def _chosen(self, style: Tensor) -> Tensor:
        """[row, 1, style]: one-hot, or all zero for `FACTUAL`."""
        numbers = torch.arange(1, len(self.styles) + 1, device=style.device)
        return (style[:, None, None] == numbers).float()

    def _style_token(self, style: Tensor) -> Tensor:
        return self._chosen(style) @ self._stacked("token") * self.decoder.scale

    def _adapted(self, x: Tensor, style: Tensor) -> Tensor:
        rank = len(cast(StyleWeights, self.styles[0]).down)
        gate = self._chosen(style)[..., None].expand(-1, -1, -1, rank).flatten(2)
        return x + ((x @ self._stacked("down").T).relu() * gate) @ self._stacked("up")


class Drgcap(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.classifier = StyleClassifier(sizes)
        self.generator = Generator(sizes)

    def learn_only(self, styles: Sequence[str]) -> None:
        """Freezes all that other styles depend on."""
        self.requires_grad_(False)
        for index in map(self.sizes.styles.index, styles):
            self.classifier.outputs[index].requires_grad_(True)
            self.generator.styles[index].requires_grad_(True)
