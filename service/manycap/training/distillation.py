"""The best of a network's own samples, for it to learn in place of people's captions.

Serving can afford to rank only a few more draws than it returns. Here it is one in four.
"""

import json
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from rich.progress import track
from torch import Tensor

from manycap.engine.expected_words import ExpectedWords
from manycap.engine.feature_cache import read_features
from manycap.engine.heads.ranking import Balance, Ranking
from manycap.engine.heads.sentences import Sentence
from manycap.engine.rules import Rules, Spelled
from manycap.engine.vocabulary import BOUNDARY, PADDING, Vocabulary
from manycap.engine.weights import Floats
from manycap.files import replacing
from manycap.training.corpus import Corpus, Subject
from manycap.training.features import fastest_placement
from manycap.training.networks.decoder import CaptionNetwork, Decoder
from manycap.training.recipes import Stage

_PHOTOS, _PHOTOS_AT_ONCE = 18_000, 8
_FEWEST_PHOTOS = 5000  # A network that saw few photos would pass on mostly its mistakes.
_SAMPLES, _KEPT = 32, 8
_TEMPERATURE, _CHOICES = 0.75, 8
_LONGEST, _ENOUGH_ENDED = 24, 0.98
_BALANCE = Balance(likelihood=1.5, expected_words=1.6, redundancy=1.5)


def distilled(network: CaptionNetwork, corpus: Corpus, stage: Stage, file: Path) -> Corpus:
    """The first stage to ask writes `file`. Later ones, of any head, learn the same samples."""
    if len(corpus.training) < _FEWEST_PHOTOS:
        return corpus
    order = np.random.default_rng(0).permutation(len(corpus.training))
    shuffled = [corpus.training[at] for at in order]
    photos = sorted(shuffled, key=lambda photo: len(photo.captions) == 1)[:_PHOTOS]
    if not file.exists():
        captions = list(_written(network, photos, corpus.vocabulary))
        with replacing(file) as partial:
            partial.write_text(json.dumps(captions))
    training = []
    for photo, samples in zip(photos, json.loads(file.read_bytes()), strict=True):
        # A barely trained network may finish no sentence.
        own = photo.captions if stage.keeps_captions or not samples else []
        training.append(replace(photo, captions=samples[: stage.distilled] + own))
    return replace(corpus, training=training)


class Chooser:
    """Ranks samples as serving ranks draws."""

    def __init__(self, network: CaptionNetwork, vocabulary: Vocabulary) -> None:
        weights = {name: values.cpu().numpy() for name, values in network.state_dict().items()}
        self.ranking = Ranking(ExpectedWords(weights, vocabulary), vocabulary.rarity, _BALANCE)
        self.vocabulary, self.rules = vocabulary, Rules(vocabulary)

    def __call__(
        self, features: Floats, samples: list[list[int]], log_probs: list[float]
    ) -> list[list[int]]:
        sentences = [
            Sentence(tuple(words), (), log_prob, tokens.index(BOUNDARY) + 1)
            for tokens, log_prob in zip(samples, log_probs, strict=True)
            if (words := self._allowed_words(tokens))
        ]
        best = self.ranking.best(sentences, features, _KEPT)
        return [self.vocabulary.encode(sentence.words) for sentence, _ in best]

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
    network: CaptionNetwork, photos: Sequence[Subject], vocabulary: Vocabulary
) -> Iterator[list[list[int]]]:
    choose, (device, precision) = Chooser(network, vocabulary), fastest_placement()
    teacher = deepcopy(network).eval().to(device, precision)
    for start in track(range(0, len(photos), _PHOTOS_AT_ONCE), "Sampling captions"):
        torch.manual_seed(start)
        files = [photo.features for photo in photos[start : start + _PHOTOS_AT_ONCE]]
        features = np.array([read_features(file) for file in files if file], np.float32)
        regions = teacher.encode(torch.from_numpy(features).to(device, precision))
        samples, log_probs = sample(teacher.decoder, teacher.decoder.remember(regions), _SAMPLES)
        yield from map(choose, features, samples.tolist(), log_probs.tolist())


def sample(decoder: Decoder, image: Sequence[Tensor], count: int) -> tuple[Tensor, Tensor]:
    """Targets, [photo, sample, position], and their log-probabilities. Some may have no end."""
    photos = image[0].shape[1]
    token = torch.full((photos * count, 1), BOUNDARY, device=image[0].device)
    ended, cache, tokens, log_probs = token != BOUNDARY, list[Tensor](), [], []
    for position in torch.arange(_LONGEST, device=token.device):
        logits, cache, _ = decoder(decoder.embed(token, position), image, cache)
        chances, choices = logits[:, 0].softmax(-1).topk(_CHOICES)
        drawn = torch.multinomial(chances.float() ** (1 / _TEMPERATURE), 1)
        token = choices.gather(1, drawn)
        tokens.append(token.masked_fill(ended, PADDING))
        log_probs.append(chances.gather(1, drawn).float().log().masked_fill(ended, 0))
        if (ended := ended | (token == BOUNDARY)).float().mean() > _ENOUGH_ENDED:
            break
    shape = (photos, count, -1)
    return torch.cat(tokens, 1).view(shape), torch.cat(log_probs, 1).view(shape).sum(-1)
