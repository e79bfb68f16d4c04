"""DRGCap: another head's caption, written again with style words from the memory."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from manycap.engine.bundle import MEMORY
from manycap.engine.decoder import Decoding, Task
from manycap.engine.heads.base import Head, Parts
from manycap.engine.heads.sentences import Sentence, sentences_of
from manycap.engine.memory import Memory, StyleMemory
from manycap.engine.query import Caption, Query
from manycap.engine.rules import content_words
from manycap.engine.search import Draft
from manycap.engine.tact import is_tactful, may_go_with
from manycap.engine.vocabulary import BOUNDARY, PADDING, Words, plain_words, split_words
from manycap.engine.weights import Floats
from manycap.errors import BadQuery

_CANDIDATES = 6  # style phrases tried for a lone caption; more captions share them out
_LATER_ROUNDS = (8, 24)  # phrases for each caption that has no good version yet
_NOISE = 0.03  # on the nearness, so that the seed chooses among near neighbours
_SPARE_FACTUAL = 8
_MIN_KEPT = 0.6  # of the factual caption's content words
_KEPT_WEIGHT, _SIMILARITY_WEIGHT, _PHRASE_WEIGHT, _INVENTION_WEIGHT = 10.0, 4.0, 4.0, 1.0


class _Factual(NamedTuple):
    caption: Caption
    words: Words
    phrases: Iterator[tuple[tuple[int, ...], float]]  # with their nearness, nearest first


class _Attempt(NamedTuple):
    factual: _Factual
    phrase: tuple[int, ...]
    similarity: float


class _Version(NamedTuple):
    score: float
    sentence: Sentence
    added: frozenset[str]
    factual: str


class Drgcap(Head):
    name = "drgcap"
    default_beam = 1
    reads_photos = False

    def __init__(self, parts: Parts) -> None:
        self.memory = Memory.load(parts.bundle.file(MEMORY))
        super().__init__(parts._replace(rules=parts.rules.with_words(self.memory.words)))
        self._heads = dict(parts.heads)

    def check(self, query: Query) -> None:
        if query.style is None:
            raise BadQuery(f"drgcap needs a style, one of: {', '.join(self.sizes['styles'])}.")
        head, plain = self._factual_query(query)
        head.check(plain)

    def caption(self, features: Floats, query: Query) -> Decoding[list[Caption]]:
        head, plain = self._factual_query(query)
        captions = yield from self.restyle((yield from head.caption(features, plain)), query)
        if len(captions) < query.n and "hcva" in self._heads:
            # Some captions cannot be restyled with tact. Others of the same photo may.
            more = plain.model_copy(update={"n": query.n + _SPARE_FACTUAL, "temperature": None})
            factual = yield from self._heads["hcva"].caption(features, more)
            captions = yield from self.restyle(factual, query)
        return captions

    def _factual_query(self, query: Query) -> tuple[Head, Query]:
        usual = "hcva" if query.n > 1 or query.temperature is not None else "epspa"
        head = self._heads.get(usual) or next(iter(self._heads.values()))
        return head, query.model_copy(update={"style": None, "beam": None})

    def restyle(self, captions: Sequence[Caption], query: Query) -> Decoding[list[Caption]]:
        """Up to `n` of them in the query's style, best first, each with its own style words."""
        assert query.style is not None
        memory, random = self.memory.styles[query.style], np.random.default_rng(query.seed)
        waiting = [
            _Factual(caption, words, self._retrieve(memory, words, random))
            for caption in captions
            if (words := split_words(caption.text))
        ]
        chosen: dict[str, _Version] = {}
        for count in (max(2, math.ceil(_CANDIDATES / max(1, len(waiting)))), *_LATER_ROUNDS):
            attempts = [
                _Attempt(factual, *retrieved)
                for factual in waiting
                for retrieved in islice(factual.phrases, count)
            ]
            if len(chosen) >= query.n or not attempts:
                break
            versions = self._versions((yield self._task(attempts, query)), attempts, query)
            for version in sorted(versions, key=lambda one: -one.score):
                if version.factual not in chosen and not any(
                    version.sentence.identity == other.sentence.identity
                    or (version.added == other.added and count not in _LATER_ROUNDS)
                    for other in chosen.values()
                ):
                    chosen[version.factual] = version
            waiting = [factual for factual in waiting if factual.caption.text not in chosen]
        return [
            one.sentence.caption(one.score, query.attention, one.factual)
            for one in sorted(chosen.values(), key=lambda one: -one.score)[: query.n]
        ]

    def _retrieve(
        self, memory: StyleMemory, words: Words, random: np.random.Generator
    ) -> Iterator[tuple[tuple[int, ...], float]]:
        nearness = memory.nearness(words, self.vocabulary)
        seen = set()
        for entry in np.argsort(-nearness - _NOISE * random.gumbel(size=len(nearness))):
            if (phrase := memory.phrase(entry)) not in seen:
                seen.add(phrase)
                if may_go_with(self.vocabulary.decode(phrase), words):
                    yield phrase, float(nearness[entry])

    def _versions(
        self, drafts: Sequence[Draft], attempts: Sequence[_Attempt], query: Query
    ) -> list[_Version]:
        versions = []
        for draft in drafts:
            factual, phrase, similarity = attempts[draft.group]
            words = self.rules.shown(draft.words)
            said, given = content_words(words), content_words(factual.words)
            kept = len(said & given) / max(1, len(given))
            if said <= given or kept < _MIN_KEPT or not is_tactful(words, factual.words):
                continue
            retrieved = content_words(self.vocabulary.decode(phrase)) - given
            score = (
                draft.log_prob
                + _KEPT_WEIGHT * kept
                + _SIMILARITY_WEIGHT * similarity
                + _PHRASE_WEIGHT * len(said & retrieved) / max(1, len(retrieved))
                - _INVENTION_WEIGHT * len(said - given - retrieved)
            )
            if query.attention:
                draft = draft._replace(attention=self._looks(draft, factual))
            versions += [
                _Version(score, sentence, said - given, factual.caption.text)
                for sentence in sentences_of([draft], self.rules, query)
            ]
        return versions

    def _task(self, attempts: Sequence[_Attempt], query: Query) -> Task:
        rows = [
            [
                *self.vocabulary.encode(factual.words)[: self.sizes["max_tokens"] - 1],
                BOUNDARY,
                *phrase,
            ]
            for factual, phrase, _ in attempts
        ]
        longest = max(map(len, rows))
        sources = {
            "source": np.array([[*row, *[PADDING] * (longest - len(row))] for row in rows]),
            "style": np.full(len(rows), 1 + self.sizes["styles"].index(query.style)),
        }
        return Task(self.decoder, sources, len(rows), query.beam or self.default_beam)

    def _looks(self, draft: Draft, factual: _Factual) -> tuple[Floats, ...]:
        """A copied word keeps its map. A new word gets the mean of the factual caption's."""
        maps: dict[str, Floats] = {
            one.word: np.ravel(one.map).astype("f") for one in factual.caption.attention or ()
        }
        by_word = {plain_words(word): weights for word, weights in reversed(maps.items())}
        mean: Floats = np.mean(list(maps.values()), axis=0)
        return tuple(by_word.get(plain_words(word), mean) for word in self.rules.shown(draft.words))
