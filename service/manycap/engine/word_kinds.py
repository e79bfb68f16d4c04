"""What kind of thing a word names, from the lists in word_kinds.toml."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib import resources

_PERSON_ENDING = re.compile(r"(?<!otto)(man|men|...ist|boarder|player|person)s?$")
_SUBJECTS = ("people", "children", "animals", "several")
_PRONOUNS = {
    "male": ("he", "him", "his", "himself"),
    "female": ("she", "her", "herself"),
    "several": ("they", "them", "their", "themselves"),
}
PRONOUNS = frozenset().union(*_PRONOUNS.values())


@cache
def _lists() -> dict[str, frozenset[str]]:
    text = resources.files(__package__).joinpath("word_kinds.toml").read_text("utf-8")
    return {kind: frozenset(words.split()) for kind, words in tomllib.loads(text).items()}


@lru_cache(maxsize=2**15)
def kinds(word: str) -> frozenset[str]:
    parts = re.findall(r"[^\W\d_]+", word.lower().removesuffix("'s"))
    forms = {re.sub(ending, "", part) for part in parts for ending in ("", "s$", "(?<=ss|ch)es$")}
    found = {kind for kind, words in _lists().items() if not words.isdisjoint(forms)}
    if "children" in found or any(map(_PERSON_ENDING.search, parts)):
        found.add("people")
    return frozenset(found)


def all_kinds(words: Sequence[str]) -> frozenset[str]:
    return frozenset().union(*map(kinds, words))


def subjects(words: Sequence[str]) -> int:
    """A bit each for whether the words name people, children, animals, and more than one."""
    named = all_kinds(words)
    return sum((kind in named) << bit for bit, kind in enumerate(_SUBJECTS))


def pronouns_agree(sentence: Sequence[str], about: Sequence[str]) -> bool:
    """Whether each pronoun that `sentence` adds could stand for someone in the caption `about`."""
    named = set(all_kinds(about))
    if "animals" in named or ("people" in named and named.isdisjoint(("male", "female"))):
        named |= {"male", "female"}
    added = set(map(str.lower, sentence)) - set(map(str.lower, about))
    return all(kind in named or added.isdisjoint(words) for kind, words in _PRONOUNS.items())
