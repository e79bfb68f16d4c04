"""The best of the heads' own samples, for them to learn from.

Serving runs one head. Here they choose each word together, which is better than either alone.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from rich.progress import track
from torch import Tensor

from manycap.engine.expected_words import ExpectedWords
from manycap.engine.heads.ranking import Balance, Ranking
from manycap.engine.heads.sentences import Sentence
from manycap.engine.rules import Rules, Spelled
from manycap.engine.vocabulary import BOUNDARY, PADDING, Vocabulary
from manycap.engine.weights import Floats
from manycap.files import replacing
from manycap.training.corpus import Corpus, Subject
from manycap.training.features import fastest_placement, features_of
from manycap.training.networks.decoder import CaptionNetwork
from manycap.training.networks.layers import Attended
from manycap.training.recipes import Stage

_PHOTOS, _PHOTOS_AT_ONCE = 18_000, 8
_FEWEST_PHOTOS = 5000  # A network that saw few photos would pass on mostly its mistakes.
_SAMPLES, _KEPT = 32, 12
_TEMPERATURE, _CHOICES = 0.75, 8
_SAY = {"hcva": 3, "epspa": 2}  # in each word. After SCST, epspa is too sure of itself.
_LONGEST, _ROWS_AT_A_TIME = 22, 4
_BALANCE = Balance(likelihood=1.5, expected_words=1.6, redundancy=2.0)

Teachers = Mapping[str, CaptionNetwork]  # by head


def distilled(teachers: Teachers, corpus: Corpus, stage: Stage, file: Path) -> Corpus:
    """`file` keeps the samples for a resumed run."""
    if len(corpus.training) < _FEWEST_PHOTOS:
        return corpus
    order = np.random.default_rng(0).permutation(len(corpus.training))
    shuffled = [corpus.training[at] for at in order]
    photos = sorted(shuffled, key=lambda photo: len(photo.captions) == 1)[:_PHOTOS]
    if not file.exists():
        captions = list(_written(teachers, photos, corpus.vocabulary))
        with replacing(file) as partial:
            partial.write_text(json.dumps(captions))
    training = [
        # A barely trained network may finish no sentence.
        replace(photo, captions=samples[: stage.distilled] or photo.captions)
        for photo, samples in zip(photos, json.loads(file.read_bytes()), strict=True)
    ]
    return replace(corpus, training=training)


class Chooser:
    """Ranks samples as serving ranks draws."""

    def __init__(
        self, network: CaptionNetwork, vocabulary: Vocabulary, balance: Balance = _BALANCE
    ) -> None:
        weights = {name: values.cpu().numpy() for name, values in network.state_dict().items()}
        self.ranking = Ranking(ExpectedWords(weights, vocabulary), vocabulary.rarity, balance)
        self.vocabulary, self.rules = vocabulary, Rules(vocabulary)

    def __call__(
        self, features: Floats, samples: list[list[int]], log_probs: list[float]
    ) -> list[list[int]]:
        return [tokens for tokens, _ in self.ranked(features, samples, log_probs, _KEPT)]

    def ranked(
        self, features: Floats, samples: list[list[int]], log_probs: list[float], count: int
    ) -> list[tuple[list[int], float]]:
        sentences = [
            Sentence(tuple(words), (), log_prob, tokens.index(BOUNDARY) + 1)
            for tokens, log_prob in zip(samples, log_probs, strict=True)
            if (words := self._allowed_words(tokens))
        ]
        best = self.ranking.best(sentences, features, count)
        return [(self.vocabulary.encode(sentence.words), score) for sentence, score in best]

    def _allowed_words(self, tokens: list[int]) -> list[str] | None:
        words: Spelled = ()
        for token in tokens:
            if (longer := self.rules.extended(words, token)) is None:
                break
            if token == BOUNDARY:
                return self.rules.shown(words)
            words = longer
        return None


@torch.inference_mode()
def _written(
    teachers: Teachers, photos: Sequence[Subject], vocabulary: Vocabulary
) -> Iterator[list[list[int]]]:
    choose = Chooser(next(iter(teachers.values())), vocabulary)
    device, precision = fastest_placement()
    teachers = {head: deepcopy(one).eval().to(device, precision) for head, one in teachers.items()}
    for start in track(range(0, len(photos), _PHOTOS_AT_ONCE), "Sampling captions"):
        torch.manual_seed(start)
        features = features_of(photo.features for photo in photos[start : start + _PHOTOS_AT_ONCE])
        samples, log_probs = sample(teachers, features.to(device, precision))
        yield from map(choose, features.numpy(), samples.tolist(), log_probs.tolist())


def sample(teachers: Teachers, features: Tensor) -> tuple[Tensor, Tensor]:
    """Targets, [photo, sample, position], and their log-probabilities. Some may have no end."""
    decoders = [one.decoder for one in teachers.values()]
    images = [one.decoder.remember(one.encode(features)) for one in teachers.values()]
    shares = [_SAY[head] / sum(_SAY[one] for one in teachers) for head in teachers]
    caches: list[list[Attended]] = [[] for _ in teachers]
    shape, device = (len(features), _SAMPLES), features.device
    rows = torch.arange(shape[0] * shape[1], device=device)
    targets = torch.full((len(rows), _LONGEST), PADDING, device=device)
    log_probs, ended = torch.zeros(len(rows), device=device), rows < 0
    token = torch.full((len(rows), 1), BOUNDARY, device=device)
    for position in torch.arange(_LONGEST, device=device):
        decoded = [
            decoder(decoder.embed(token, position), image, cache)
            for decoder, image, cache in zip(decoders, images, caches, strict=True)
        ]
        logits = torch.stack(
            [one.logits[:, 0] * share for one, share in zip(decoded, shares, strict=True)]
        ).sum(0)
        chances, choices = logits.softmax(-1).topk(_CHOICES)
        drawn = torch.multinomial(chances.float() ** (1 / _TEMPERATURE), 1)
        token, caches = choices.gather(1, drawn), [one.cache for one in decoded]
        targets[rows, position] = token[:, 0].masked_fill(ended, PADDING)
        log_probs[rows] += chances.gather(1, drawn)[:, 0].float().log().masked_fill(ended, 0)
        ended = ended | (token[:, 0] == BOUNDARY)
        if not len(kept := _worth_running(ended.view(shape[0], -1))):
            break
        if len(kept) < len(rows):
            rows, token, ended = rows[kept], token[kept], ended[kept]
            caches = [[layer.of_rows(kept) for layer in cache] for cache in caches]
    return targets.unflatten(0, shape), log_probs.view(shape)


def _worth_running(ended: Tensor) -> Tensor:
    """As many rows of each photo, so that they share its image, in a few compiled sizes."""
    photos, samples = ended.shape
    count = math.ceil(int((~ended).sum(1).max()) / _ROWS_AT_A_TIME) * _ROWS_AT_A_TIME
    places = ended.byte().argsort(dim=1, stable=True)[:, :count]
    return (places + samples * torch.arange(photos, device=ended.device)[:, None]).flatten()
