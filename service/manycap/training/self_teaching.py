"""A head's own best captions, judged with references that serving lacks, for it to learn from.

SCST compares five beams that are much alike. This looks among dozens of samples too.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from rich.progress import track

from manycap.engine.heads.ranking import Balance
from manycap.training.corpus import Corpus, Subject
from manycap.training.features import fastest_placement, features_of
from manycap.training.networks.decoder import CaptionNetwork
from manycap.training.reward import Reward
from manycap.training.sampling import Chooser, recaptioned, sample
from manycap.training.tasks.scst import beam_search

_FEWEST_PHOTOS, _MOST_PHOTOS, _PHOTOS_AT_ONCE = 5000, 24_000, 16
_BEAM = 6
_BALANCE = Balance(likelihood=0, expected_words=0.65)
_REWARD_WEIGHT = 2.3
_BORROWED_WORTH = 8  # A photo's own captions hold much that its features do not show.


def self_taught(network: CaptionNetwork, corpus: Corpus, count: int, file: Path) -> Corpus:
    """Each photo's best `count` replace its captions."""
    if len(corpus.training) < _FEWEST_PHOTOS:
        return corpus
    weights = np.sqrt([len(photo.captions) for photo in corpus.training])
    chosen = np.random.default_rng(0).choice(
        len(weights), min(len(weights), _MOST_PHOTOS), replace=False, p=weights / weights.sum()
    )
    photos = [corpus.training[at] for at in chosen]
    written = (captions[:count] for captions in _best_first(network, photos, corpus))
    return replace(corpus, training=recaptioned(photos, written, file))


@torch.inference_mode()
def _best_first(
    network: CaptionNetwork, photos: Sequence[Subject], corpus: Corpus
) -> Iterator[list[list[int]]]:
    chooser = Chooser(network, corpus.vocabulary, _BALANCE)
    reward = Reward(corpus.training, corpus.vocabulary.decode)
    device, precision = fastest_placement()
    network = deepcopy(network).eval().to(device, precision)
    for start in track(range(0, len(photos), _PHOTOS_AT_ONCE), "Choosing captions"):
        torch.manual_seed(start)
        some = photos[start : start + _PHOTOS_AT_ONCE]
        features = features_of(photo.features for photo in some)
        regions = network.encode(features.to(device, precision))
        beams = beam_search(network.decoder, network.decoder.remember(regions), _BEAM).tolist()
        samples = sample({"epspa": network}, [regions])[0].tolist()
        for at, photo in enumerate(some):
            found = beams[at] + samples[at]
            ranked = chooser.ranked(features[at].numpy(), found, [0.0] * len(found), len(found))
            captions, scores = [tokens for tokens, _ in ranked], [score for _, score in ranked]
            if captions:
                rewards = reward(replace(photo, borrowed_worth=_BORROWED_WORTH), captions)
                order = np.argsort(-(scores + _REWARD_WEIGHT * rewards), kind="stable")
                captions = [captions[place] for place in order]
            yield captions
