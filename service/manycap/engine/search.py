"""Beam search over many drafts at once. With a beam of 1 it is greedy search."""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from manycap.engine.rules import Rules, Spelled
from manycap.engine.vocabulary import BOUNDARY
from manycap.engine.weights import Floats

Indices = NDArray[np.int64]


class Choices(NamedTuple):
    """For each row, its likeliest next tokens, best first."""

    log_probs: Floats  # [row, choice]
    tokens: Indices  # [row, choice]
    attention: Floats  # [row, region]


# Takes each row's last token, the row of the previous step that it continues, and its group.
Step = Callable[[Indices, Indices, Indices], Choices]


class Draft(NamedTuple):
    group: int
    words: Spelled = ()
    attention: tuple[Floats, ...] = ()  # where each word's first token looked
    log_prob: float = 0.0
    length: int = 0  # in tokens
    token: int = BOUNDARY
    parent: int = 0


def search(
    step: Step, rules: Rules, beams: Sequence[int], max_tokens: int, margin: float = math.inf
) -> list[Draft]:
    """Runs a beam of the given width for each group, and returns the drafts that reached their end.

    A finished draft keeps its place in its beam, so the batch shrinks as captions end.
    A draft that falls `margin` nats behind its group's best is dropped.
    """
    live, finished, places = [Draft(group) for group in range(len(beams))], [], list(beams)
    best_finished = [-math.inf] * len(beams)
    for _ in range(max_tokens):
        choices = step(
            *np.array([(draft.token, draft.parent, draft.group) for draft in live]).T.copy()
        )
        candidates: dict[int, list[Draft]] = defaultdict(list)
        for row, draft in enumerate(live):
            _offer(draft, row, choices, rules, candidates[draft.group], places[draft.group])
        live = []
        for group, drafts in candidates.items():
            for draft in drafts:
                if draft.log_prob < max(drafts[0].log_prob, best_finished[group]) - margin:
                    break
                if draft.token == BOUNDARY:
                    finished.append(draft)
                    places[group] -= 1
                    best_finished[group] = max(best_finished[group], draft.log_prob)
                else:
                    live.append(draft)
        if not live:
            break
    return finished


def likeliest(drafts: Sequence[Draft]) -> list[Draft]:
    """Each group's best, in the groups' order."""
    ranked = sorted(drafts, key=lambda draft: draft.log_prob / draft.length)
    best = {draft.group: draft for draft in ranked}
    return [best[group] for group in sorted(best)]


def _offer(
    draft: Draft, row: int, choices: Choices, rules: Rules, best: list[Draft], places: int
) -> None:
    """Adds the continuations of `draft` that belong among the `best`, which stay in order."""
    for choice in range(choices.tokens.shape[1]):
        log_prob = draft.log_prob + choices.log_probs.item(row, choice)
        if len(best) == places and log_prob <= best[-1].log_prob:
            return
        token = choices.tokens.item(row, choice)  # The first is nearly always allowed.
        if (words := rules.extended(draft.words, token)) is None:
            continue
        begins_word = len(words) > len(draft.words)
        attention = (*draft.attention, choices.attention[row]) if begins_word else draft.attention
        longer = Draft(draft.group, words, attention, log_prob, draft.length + 1, token, row)
        insort(best, longer, key=lambda one: -one.log_prob)
        del best[places:]
        if places == 1:
            return
