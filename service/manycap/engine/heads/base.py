"""What a head is, and the decoding that the heads share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from manycap.engine.bundle import Bundle, head_files
from manycap.engine.neutral import gender_neutral
from manycap.engine.ngrams import Ngram, cider_pairs, profile
from manycap.engine.query import Caption, Query, WordAttention
from manycap.engine.rules import Rules, repeats
from manycap.engine.runtime import Runtime
from manycap.engine.search import Choices, Draft, Indices, search
from manycap.engine.vocabulary import Vocabulary
from manycap.engine.weights import Floats, StoredWeights

Tensors = dict[str, NDArray[Any]]


class Sentence(NamedTuple):
    words: tuple[str, ...]  # as they are shown: a comma is joined to the word before it
    attention: Sequence[Floats]
    log_prob: float
    length: int  # in tokens

    @property
    def text(self) -> str:
        text = " ".join(self.words)
        return f"{text[0].upper()}{text[1:]}."

    @property
    def identity(self) -> str:
        """Sentences that differ only in their commas are the same."""
        return " ".join(self.words).lower().replace(",", "")

    def caption(self, score: float, with_attention: bool) -> Caption:
        maps = (
            [
                WordAttention(word=word, map=weights.astype(float).reshape(7, 7).round(4).tolist())
                for word, weights in zip(self.text.split(), self.attention, strict=True)
            ]
            if with_attention
            else None
        )
        return Caption(text=self.text, score=round(score, 4), attention=maps)


class Head(ABC):
    name: str
    default_beam: int
    likelihood_weight: float

    def __init__(self, bundle: Bundle, runtime: Runtime, vocabulary: Vocabulary) -> None:
        weights_file, image_graph, step_graph = map(bundle.file, head_files(self.name))
        weights = StoredWeights(weights_file)
        self.sizes = bundle.manifest.heads[self.name].sizes
        self._rules = Rules(vocabulary)
        total = sum(vocabulary.counts.values())
        self._rarity = {
            word.lower(): math.log(total / count) for word, count in vocabulary.counts.items()
        }
        self._image = runtime.session(image_graph, weights, may_use_int8=False)
        self._step = runtime.session(step_graph, weights)
        self._image_outputs = [output.name for output in self._image.get_outputs()]
        self._past = [
            value.name for value in self._step.get_inputs() if value.name.startswith("past_")
        ]

    @abstractmethod
    def check(self, query: Query) -> None:
        """Raises `BadQuery` for a query that this head cannot meet."""

    @abstractmethod
    def caption(self, features: Floats, query: Query) -> list[Caption]:
        """Different captions, best first. The query's seed is set."""

    def read(self, features: Floats) -> Tensors:
        """Runs the image side, once for all of a photo's captions."""
        outputs = self._image.run(None, {"features": features[None]})
        return dict(zip(self._image_outputs, outputs, strict=True))

    def decode(
        self,
        image: Tensors,
        groups: int,
        beam: int,
        latents: Callable[[Indices, int], Tensors] | None = None,
    ) -> list[Draft]:
        """`latents` gives further inputs, from the rows' groups and the position."""
        heads = self.sizes["heads"]
        cache = [np.zeros((2, 1, heads, 0, self.sizes["width"] // heads), np.float32)] * len(
            self._past
        )

        def step(tokens: Indices, parents: Indices, of_group: Indices) -> Choices:
            nonlocal cache
            _, rows, _, position, _ = cache[0].shape
            if parents.tolist() != list(range(rows)):
                cache = [layer.take(parents, axis=1) for layer in cache]
            inputs = {"tokens": tokens, "position": np.array([position], np.int64), **image}
            inputs.update(zip(self._past, cache, strict=True))
            if latents:
                inputs.update(latents(of_group, position))
            log_probs, choices, attention, *cache = self._step.run(None, inputs)
            return Choices(log_probs, choices, attention)

        return search(step, self._rules, groups, beam, self.sizes["max_tokens"])

    def sentences(self, drafts: Sequence[Draft], query: Query) -> list[Sentence]:
        return [sentence for draft in drafts if (sentence := self._sentence(draft, query))]

    def _sentence(self, draft: Draft, query: Query) -> Sentence | None:
        words, attention = self._rules.shown(draft.words), list(draft.attention)
        if query.gender_neutral:
            reworded = gender_neutral(words)
            words, attention = [word for word, _ in reworded], [attention[at] for _, at in reworded]
            if any(
                repeats([word.lower() for word in words[: end + 1]]) for end in range(len(words))
            ):
                return None
        attention = [weights for word, weights in zip(words, attention, strict=True) if word != ","]
        return Sentence(
            tuple(" ".join(words).replace(" ,", ",").split()),
            attention,
            draft.log_prob,
            draft.length,
        )

    def best(self, sentences: Sequence[Sentence], query: Query) -> list[Caption]:
        """The `n` best. Likelihood alone prefers bland captions, so agreement is added."""
        if not sentences:
            return []
        profiles = [profile(sentence.identity.split(), self._weigh) for sentence in sentences]
        pairs = cider_pairs(profiles, profiles)
        agreement = (pairs.sum(1) - pairs.diagonal()) / max(1, len(sentences) - 1)
        likelihood = np.array([sentence.log_prob / sentence.length for sentence in sentences])
        scores = agreement + self.likelihood_weight * likelihood
        different: dict[str, int] = {}
        for index in np.argsort(-scores, kind="stable"):
            different.setdefault(sentences[index].identity, index)
        chosen = list(different.values())[: query.n]
        return [sentences[at].caption(float(scores[at]), query.attention) for at in chosen]

    def _weigh(self, gram: Ngram) -> float:
        return max(self._rarity.get(word, 0.0) for word in gram)
