"""What a caption may say next. The search obeys these rules, so they hold for every seed."""

import copy
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from itertools import pairwise
from typing import Self

from manycap.engine.vocabulary import BOUNDARY, Vocabulary, Words, spelling

Spelled = tuple[bytes, ...]  # Words as `spelling` gives them. The last may be unfinished.

# Words that need more after them. They also make no phrase on their own: "in a" may come twice.
_LINKING_WORDS = """
    , & a an the and or but nor so as if because while whilst when where than that which who
    whose about above across after against along alongside amid amidst among amongst around at
    atop before behind below beneath beside besides between beyond by despite during for from in
    inside into like near next of off on onto out over past through throughout to toward towards
    under underneath until upon via with within without its it's his their my your our is are
    was were has have be being very some
"""
LINKING = frozenset(_LINKING_WORDS.split())
ARTICLES = ("a", "an", "the")
_JOINING = ("and", "or", "&")
_LETTERS, _PLURAL = re.compile(r"[^\W\d_]+"), re.compile(r"(?<=ch|sh|ss|is)es$|s$")
# Neither matches a capital, a digit or a joining word: "an LED", "an 8", "A and B".
_VOWEL_SOUND = re.compile(
    r"(?!eu|ewe|one\b|once|and$|or$|[io]n$|is$)([aeio]|u[^aeiou]{2}|una[^n]|hour)"
)
_OTHER_SOUND = re.compile(r"[^\W\dA-Zaeiouhx]|h(?!our|on|eir|erb)|uni[cfqtv]|u[st][eiu]|eu")


def content_words(words: Iterable[str]) -> frozenset[str]:
    return frozenset(map(str.lower, words)) - LINKING


def with_right_articles(words: Sequence[str]) -> Words:
    def article(after: str) -> str | None:
        return "an" if _VOWEL_SOUND.match(after) else "a" if _OTHER_SOUND.match(after) else None

    return tuple(
        ((word.lower() in ("a", "an") and article(after)) or word)
        for word, after in pairwise([*words, ""])
    )


def is_blocked(word: str) -> bool:
    parts = _LETTERS.findall(word.lower())
    return not _blocked_words().isdisjoint(parts + [_PLURAL.sub("", part) for part in parts])


@cache
def _blocked_words() -> frozenset[str]:
    text = resources.files(__package__).joinpath("blocked_words.txt").read_text("utf-8")
    return frozenset(re.sub(r"#.*", "", text).split())


def repeats(words: Sequence[str]) -> bool:
    """Whether the last word completes "a a", "red and red", or a phrase that was said before."""
    if words[-1] not in words[:-1]:
        return False
    if words[-1] == ",":
        return words[-2] == ","
    said = [word for word in words if word != ","]
    if said[-1] == said[-2] or (said[-2] in _JOINING and said[-3:-2] == said[-1:]):
        return True
    length = 3 if LINKING.issuperset(said[-2:]) else 2
    return any(
        said[start : start + length] == said[-length:] for start in range(len(said) - length)
    )


class Rules:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._pieces = vocabulary.pieces
        self._shown: dict[bytes, str] = {}
        self._beginnings: set[bytes] = set()
        self._allow(vocabulary.counts)

    def with_words(self, words: Iterable[str]) -> Self:
        rules = copy.copy(self)
        rules._shown, rules._beginnings = dict(self._shown), set(self._beginnings)
        rules._allow(words)
        return rules

    def _allow(self, words: Iterable[str]) -> None:
        for word in words:
            if not is_blocked(word):
                self._shown[spelled := spelling(word)] = word
                self._beginnings.update(spelled[:end] for end in range(1, len(spelled) + 1))

    def extended(self, words: Spelled, token: int) -> Spelled | None:
        """`words` with `token` added, or None if that is not allowed."""
        piece = self._pieces[token]
        if token != BOUNDARY and not piece.startswith(b" "):
            return self._if_allowed((*words[:-1], words[-1] + piece)) if words else None
        if not words:
            return None if piece in (b"", b" ,") else self._if_allowed((piece,))
        if words[-1] not in self._shown:
            return None
        if token == BOUNDARY:
            return None if self._shown[words[-1]].lower() in LINKING else words
        return self._if_allowed((*words, piece))

    def shown(self, words: Spelled) -> list[str]:
        """Whole words, in their usual letter case."""
        return [self._shown[word] for word in words]

    def _if_allowed(self, words: Spelled) -> Spelled | None:
        if words[-1] not in self._beginnings:
            return None
        if (
            words[-1] in self._shown
            and words[-1] in words[:-1]
            and repeats([word[1:].decode() for word in words])
        ):
            return None
        return words
