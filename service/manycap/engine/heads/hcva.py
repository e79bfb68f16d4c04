"""HCVA-T-ICF: many captions from draws of the prior, ranked by how well they agree."""

import math

import numpy as np

from manycap.engine.heads.base import Head, Sentence, Tensors
from manycap.engine.query import MAX_BEAM, Caption, Query
from manycap.engine.search import Draft, Indices
from manycap.engine.weights import Floats
from manycap.errors import BadQuery

TEMPERATURE = 0.8
_TRIES_PER_CAPTION = 5


class Hcva(Head):
    name = "hcva"
    default_beam = 1
    likelihood_weight = 1.5

    def check(self, query: Query) -> None:
        if query.temperature == 0 and query.n > 1:
            raise BadQuery("temperature=0 gives one caption. Raise temperature, or set n=1.")

    def caption(self, features: Floats, query: Query) -> list[Caption]:
        image, random = self.read(features), np.random.default_rng(query.seed)
        temperature = TEMPERATURE if query.temperature is None else query.temperature
        # Spare draws replace duplicates without a second round, vote, and let the worst be dropped.
        count = math.ceil(1.25 * query.n) + 8 if temperature else 1
        tries, drawn = max(count, _TRIES_PER_CAPTION * query.n) if temperature else 1, 0
        sentences: list[Sentence] = []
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
        return self.best(sentences, query)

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
