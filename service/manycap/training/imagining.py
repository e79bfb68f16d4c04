"""Gives captions that have no photo the topics that their photo might have had.

The decoder then learns from them to read topics, as it will on real photos.
"""

from copy import deepcopy
from dataclasses import replace

import torch

from manycap.training.corpus import Corpus, Imagined, shares_of
from manycap.training.features import gists_of
from manycap.training.networks.expected_words import ExpectedWords
from manycap.training.regression import ridge

_FEWEST_PHOTOS, _MOST_PHOTOS = 5000, 20_000
_PENALTY = 10
_TEXTS_AT_ONCE = 4096


@torch.no_grad()
def with_imagined(corpus: Corpus, expected_words: ExpectedWords) -> Corpus:
    """It learns from the photos that have several captions, as all the texts do."""
    photos = [replace(one, borrowed=()) for one in corpus.training if len(one.captions) > 1]
    if len(photos) < _FEWEST_PHOTOS:
        return corpus
    photos = photos[:: 1 + len(photos) // _MOST_PHOTOS]
    tokens, without_dropout = len(corpus.vocabulary.pieces), deepcopy(expected_words).eval()
    topics = without_dropout.topics(gists_of(photo.features for photo in photos))
    words = shares_of(photos, tokens).sqrt_()
    topics_for = ridge(words, topics, _PENALTY)
    errors, texts = (topics - topics_for(words)).numpy(), []
    for start in range(0, len(corpus.texts), _TEXTS_AT_ONCE):
        some = corpus.texts[start : start + _TEXTS_AT_ONCE]
        likeliest = topics_for(shares_of(some, tokens).sqrt_()).numpy()
        texts += [
            replace(text, imagined=Imagined(one, errors))
            for text, one in zip(some, likeliest, strict=True)
        ]
    return replace(corpus, texts=texts)
