"""Beam search over many drafts at once. With a beam of 1 it is greedy search."""

import math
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
            candidates[draft.group] += _continuations(
                draft, row, choices, rules, places[draft.group]
            )
        live = []
        for group, drafts in candidates.items():
            if len(drafts) > 1:
                drafts.sort(key=lambda draft: -draft.log_prob)
            for draft in drafts[: places[group]]:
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


def _continuations(
    draft: Draft, row: int, choices: Choices, rules: Rules, count: int
) -> list[Draft]:
    found: list[Draft] = []
    for choice in range(choices.tokens.shape[1]):
        token = choices.tokens.item(row, choice)  # The first is nearly always allowed.
        if (words := rules.extended(draft.words, token)) is None:
            continue
        begins_word = len(words) > len(draft.words)
        attention = (*draft.attention, choices.attention[row]) if begins_word else draft.attention
        found.append(
            Draft(
                draft.group,
                words,
                attention,
                draft.log_prob + choices.log_probs.item(row, choice),
                draft.length + 1,
                token,
                row,
            )
        )
        if len(found) == count:
            break
    return found
