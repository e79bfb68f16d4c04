"""Self-critical training on CIDEr-D, with the beam's mean reward as baseline (EPSPA, eq. 9)."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from manycap.engine.ngrams import cider_pairs, inverse_document_frequency, profile
from manycap.engine.vocabulary import BOUNDARY, PADDING, Words
from manycap.training.batches import Batch
from manycap.training.corpus import Corpus
from manycap.training.networks.decoder import (
    CaptionNetwork,
    Decoder,
    cross_entropy,
    inputs_for,
)
from manycap.training.networks.layers import Attended
from manycap.training.recipes import Stage
from manycap.training.tasks.base import Task

END = "<end>"
_BEAM = 5
_LONGEST = 24


class Reward:
    """CIDEr-D with the end as a word: without it, SCST learns to stop at "riding a wave on a"."""

    def __init__(self, references: Sequence[Sequence[Words]]) -> None:
        self.references = [[_scored_form(words) for words in photo] for photo in references]
        self.weigh = inverse_document_frequency(self.references)

    def __call__(self, photo: int, candidates: Sequence[Words]) -> NDArray[np.float64]:
        return cider_pairs(
            [profile(_scored_form(words), self.weigh) for words in candidates],
            [profile(words, self.weigh) for words in self.references[photo]],
        ).mean(1)


def _scored_form(words: Words) -> Words:
    return (*(word for word in words if word != ","), END)


class ScstTask(Task[CaptionNetwork]):
    def __init__(self, network: CaptionNetwork, stage: Stage, corpus: Corpus) -> None:
        super().__init__(network, stage)
        self.decode = corpus.vocabulary.decode
        self.reward, self.validation_reward = (
            Reward([[self.decode(tokens) for tokens in photo.captions] for photo in photos])
            for photos in (corpus.training, corpus.validation)
        )

    def on_train_start(self) -> None:
        # The beams must be scored by the decoder that found them. The image is encoded once for
        # both, so its dropout stays, and makes a memorised photo as uncertain as a new one.
        self.network.decoder.eval()

    def training_step(self, batch: Batch) -> Tensor:
        decoder = self.network.decoder
        image = decoder.remember(self.network.encode(batch.features.float(), batch.kept))
        beams = beam_search(decoder, image, _BEAM)
        rewards = self._rewards(self.reward, batch, beams)
        self.log("reward", rewards.mean(), prog_bar=True)
        advantages = (rewards - rewards.mean(1, keepdim=True)).flatten()
        targets = beams.flatten(0, 1)
        nats = cross_entropy(decoder(decoder.embed(inputs_for(targets)), image).logits, targets)
        return (advantages * nats.sum(1)).mean() / _LONGEST

    def validation_step(self, batch: Batch) -> None:
        decoder = self.network.decoder
        beams = beam_search(
            decoder, decoder.remember(self.network.encode(batch.features.float())), 1
        )
        reward = self._rewards(self.validation_reward, batch, beams).mean()
        self.log("val_reward", reward, batch_size=len(beams), prog_bar=True, sync_dist=True)

    def _rewards(self, reward: Reward, batch: Batch, beams: Tensor) -> Tensor:
        scores = [
            reward(
                photo, [self.decode(token for token in beam if token != PADDING) for beam in found]
            )
            for photo, found in zip(batch.subjects.tolist(), beams.tolist(), strict=True)
        ]
        return torch.tensor(np.array(scores), dtype=torch.float32, device=beams.device)


@torch.no_grad()
def beam_search(decoder: Decoder, image: Sequence[Attended], beam: int) -> Tensor:
    """Returns targets, [photo, beam, position]."""
    photos, device = len(image[0].keys), image[0].keys.device
    first_rows = torch.arange(photos, device=device)[:, None] * beam
    found = torch.full((photos * beam, 1), BOUNDARY, device=device)
    scores = torch.full((photos, beam), -torch.inf, device=device)
    scores[:, 0] = 0
    ended = torch.zeros(photos * beam, dtype=torch.bool, device=device)
    cache: list[Attended] = []
    for position in torch.arange(_LONGEST, device=device):
        logits, cache, _ = decoder(
            decoder.embed(found[:, -1:].clamp(min=0), position), image, cache
        )
        log_probs, tokens = logits[:, 0].float().log_softmax(-1).topk(beam)
        # A beam that has ended goes on in one way, at no cost.
        tokens[ended], log_probs[ended, 0], log_probs[ended, 1:] = PADDING, 0, -torch.inf
        scores, best = (scores.view(-1, 1) + log_probs).view(photos, -1).topk(beam)
        parents = (first_rows + best // beam).flatten()
        found = torch.cat([found[parents], tokens.view(photos, -1).gather(1, best).view(-1, 1)], 1)
        cache = [layer.of_rows(parents) for layer in cache]
        if (ended := found[:, -1] <= BOUNDARY).all():
            break
    return found[:, 1:].unflatten(0, (photos, beam))
