"""Lends each photo the captions of the photos most like it, which may be photos that we lack.

One caption says little about what the next person would write. Those of like photos say more.
"""

from copy import deepcopy
from dataclasses import replace

import torch
from torch.nn.functional import normalize

from manycap.training.corpus import Corpus, shares_of
from manycap.training.features import fastest_placement, gists_of
from manycap.training.networks.expected_words import ExpectedWords

_FEWEST_LENDERS = 5000  # Among fewer, the nearest would often show something else.
_GUESS_WORTH = 2  # of the expected words, in captions
_PHOTOS_AT_ONCE = 1024


@torch.no_grad()
def with_borrowed(corpus: Corpus, expected_words: ExpectedWords, count: int) -> Corpus:
    """Likeness is the cosine of the words' shares, each weighted by its rarity."""
    lenders = [one for one in corpus.texts + corpus.training if len(one.captions) > 1]
    if len(lenders) < _FEWEST_LENDERS:
        return corpus
    tokens, (device, precision) = len(corpus.vocabulary.pieces), fastest_placement()
    offered = shares_of(lenders, tokens)
    rarity = -(offered.mean(0) + 1e-6).log()
    offered = normalize(offered.mul_(rarity), out=offered).to(device, precision)
    without_dropout, training = deepcopy(expected_words).eval(), []
    for start in range(0, len(corpus.training), _PHOTOS_AT_ONCE):
        photos = corpus.training[start : start + _PHOTOS_AT_ONCE]
        guessed = without_dropout(gists_of(photo.features for photo in photos)).sigmoid()
        captions = torch.tensor([[len(photo.captions)] for photo in photos])
        wanted = (captions * shares_of(photos, tokens) + _GUESS_WORTH * guessed) * rarity
        nearest = (wanted.to(device, precision) @ offered.T).topk(count).indices.tolist()
        training += [
            replace(photo, borrowed=[caption for at in found for caption in lenders[at].captions])
            for photo, found in zip(photos, nearest, strict=True)
        ]
    return replace(corpus, training=training)
