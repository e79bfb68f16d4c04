"""HCVA-T-ICF: many captions from draws of the prior, ranked by how well they agree."""

import math
from collections.abc import Sequence

import numpy as np

from manycap.engine.bundle import Bundle
from manycap.engine.heads.base import Head, Sentence, Tensors, best_different
from manycap.engine.ngrams import cider_pairs, profile
from manycap.engine.query import MAX_BEAM, Caption, Query
from manycap.engine.runtime import Runtime
from manycap.engine.search import Draft, Indices
from manycap.engine.vocabulary import Vocabulary
from manycap.engine.weights import Floats
from manycap.errors import BadQuery

TEMPERATURE = 1.0
_MIN_DRAWS = 12  # Even a lone caption needs others to agree with.
_SPARE = 1.2  # A few more rows cost less than a second round.
_TRIES_PER_CAPTION = 5
_LIKELIHOOD_WEIGHT = 0.0


class Hcva(Head):
    name = "hcva"
    default_beam = 1

    def __init__(self, bundle: Bundle, runtime: Runtime, vocabulary: Vocabulary) -> None:
        super().__init__(bundle, runtime, vocabulary)
        total = sum(vocabulary.counts.values())
        self._rarity = {
            word.lower(): math.log(total / count) for word, count in vocabulary.counts.items()
        }

    def check(self, query: Query) -> None:
        if query.temperature == 0 and query.n > 1:
            raise BadQuery("temperature=0 gives one caption. Raise temperature, or set n=1.")

    def caption(self, features: Floats, query: Query) -> list[Caption]:
        image, random = self.read(features), np.random.default_rng(query.seed)
        temperature = TEMPERATURE if query.temperature is None else query.temperature
        least = _MIN_DRAWS if temperature else 1
        tries = max(least, _TRIES_PER_CAPTION * query.n) if temperature else 1
        sentences: list[Sentence] = []
        count, drawn = max(least, math.ceil(query.n * _SPARE)), 0
        while (count := min(count, tries - drawn)) > 0:
            g_noise, s_noise = self.noise(random, count, temperature)
            sentences += self.sentences(
                self.draw(image, g_noise, s_noise, query.beam or self.default_beam), query
            )
            drawn += count
            different = len({sentence.identity for sentence in sentences})
            count = math.ceil((query.n - different) * drawn / max(1, different) * 2)
        if not sentences:  # The rules ended every draft. A wide beam finds a way round them.
            sentences = self.sentences(self.draw(image, *self.noise(random, 1, 0), MAX_BEAM), query)
        return best_different(sentences, self._scores(sentences), query)

    def noise(
        self, random: np.random.Generator, draws: int, temperature: float = TEMPERATURE
    ) -> tuple[Floats, Floats]:
        """For g, [draw, latent], and for s, [position, draw, latent]."""
        shape = (1 + self.sizes["max_tokens"], draws, self.sizes["latent"])
        noise = random.standard_normal(shape, np.float32) * np.float32(temperature)
        return noise[0], noise[1:]

    def draw(self, image: Tensors, g_noise: Floats, s_noise: Floats, beam: int) -> list[Draft]:
        """The likeliest caption for each draw of the latents. Words are never sampled."""

        def latents(draws: Indices, position: int) -> Tensors:
            return {"g_noise": g_noise[draws], "s_noise": s_noise[position, draws]}

        drafts = self.decode(image, len(g_noise), beam, latents)
        best = {
            draft.group: draft
            for draft in sorted(drafts, key=lambda draft: draft.log_prob / draft.length)
        }
        return [best[group] for group in sorted(best)]

    def _scores(self, sentences: Sequence[Sentence]) -> list[float]:
        """Mean CIDEr against the other draws. Likelihood alone prefers short, bland captions."""
        if not sentences:
            return []
        profiles = [profile(sentence.identity.split(), self._weigh) for sentence in sentences]
        pairs = cider_pairs(profiles, profiles)
        agreement = (pairs.sum(1) - pairs.diagonal()) / max(1, len(sentences) - 1)
        likelihood = np.array([sentence.log_prob / sentence.length for sentence in sentences])
        return list((agreement + _LIKELIHOOD_WEIGHT * likelihood).tolist())

    def _weigh(self, gram: tuple[str, ...]) -> float:
        return max(self._rarity.get(word, 0.0) for word in gram)
