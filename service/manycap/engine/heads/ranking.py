"""Chooses a request's best captions."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from manycap.engine.heads.sentences import Sentence
from manycap.engine.ngrams import length_penalty
from manycap.engine.query import Caption, Query


def best(
    sentences: Sequence[Sentence],
    query: Query,
    rarity: Mapping[str, float],
    likelihood_weight: float,
) -> list[Caption]:
    """The `n` best. Likelihood alone prefers bland captions, so agreement is added."""
    if not sentences:
        return []
    identities = [sentence.identity for sentence in sentences]
    likelihood = np.array([sentence.log_prob / sentence.length for sentence in sentences])
    scores = agreement([text.split() for text in identities], rarity)
    scores += likelihood_weight * likelihood
    different: dict[str, int] = {}
    for index in np.argsort(-scores, kind="stable").tolist():
        different.setdefault(identities[index], index)
    chosen = list(different.values())[: query.n]
    return [sentences[at].caption(float(scores[at]), query.attention) for at in chosen]


def agreement(
    sentences: Sequence[Sequence[str]], rarity: Mapping[str, float]
) -> NDArray[np.float64]:
    """Each sentence's mean CIDEr-D against the others. An n-gram weighs as its rarest word does.

    All pairs are scored at once, through each n-gram's sum over the sentences of each length.
    Unlike `cider_pairs`, it counts an n-gram once in a sentence: the rules bar most repeats.
    """
    ids: dict[str, int] = {}
    words = np.array([ids.setdefault(word, len(ids)) for one in sentences for word in one])
    lengths = np.array([len(one) for one in sentences])
    owners = np.repeat(np.arange(len(sentences)), lengths)
    word_weights = np.array([rarity.get(word, 0.0) for word in ids])[words]
    sizes, size_of = np.unique(lengths, return_inverse=True)
    penalties = length_penalty(sizes[:, None] - sizes)
    scores, grams, weights = np.zeros(len(sentences)), words, word_weights
    for order in range(1, 5):
        if order > 1:
            grams = np.unique(grams[:-1] * len(ids) + words[order - 1 :], return_inverse=True)[1]
            weights = np.maximum(weights[:-1], word_weights[order - 1 :])
        (inside,) = np.nonzero(owners[: len(grams)] == owners[order - 1 :])
        at = inside[np.unique(owners[inside] * len(words) + grams[inside], return_index=True)[1]]
        owner, gram, weight = owners[at], grams[at], weights[at]
        norms = np.sqrt(np.bincount(owner, weight**2, len(sentences)))
        values = weight / np.maximum(norms[owner], 1e-9)
        totals = np.zeros((len(words), len(sizes)))
        np.add.at(totals, (gram, size_of[owner]), values)
        others = (totals[gram] * penalties[size_of[owner]]).sum(1) - values
        scores += np.bincount(owner, values * others, len(sentences))
    return scores * 10 / 4 / max(1, len(sentences) - 1)
