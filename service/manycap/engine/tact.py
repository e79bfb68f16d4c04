"""Whether a styled sentence is fit to show. Training, the memory and the output all ask."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib import resources

from manycap.engine.rules import LINKING

_NOT_SAID_OF = {"negative": "people", "looks": "children"}
_PERSON_ENDING = re.compile(r"(?<!otto)(man|men|...ist|boarder|player|person)s?$")
_COLLECTIVES = re.compile(r"(bunch|gathering|group|line|lot|mass|number|pack|pair|row|set)s?")
_DEGREES = frozenset(("very", "so", "too", "really", "quite", "rather", "pretty", "extremely"))
_COPULAS = re.compile(
    r",|and|but|not|is|are|was|were|be|being|been|(look|feel|seem|appear|act|turn)(s|ed|ing)?"
    r"|gets?|getting|got|go(es|ing)?|becom(e|es|ing)|it|they|them"
)


@cache
def _lists() -> dict[str, frozenset[str]]:
    text = resources.files(__package__).joinpath("tact.toml").read_text("utf-8")
    return {kind: frozenset(words.split()) for kind, words in tomllib.loads(text).items()}


@lru_cache(maxsize=2**15)
def _kinds(word: str) -> frozenset[str]:
    parts = re.findall(r"[^\W\d_]+", word.removesuffix("'s"))
    forms = {re.sub(ending, "", part) for part in parts for ending in ("", "s$", "(?<=ss|ch)es$")}
    kinds = {kind for kind, words in _lists().items() if not words.isdisjoint(forms)}
    if "children" in kinds or any(map(_PERSON_ENDING.search, parts)):
        kinds.add("people")
    return frozenset(kinds)


def _all_kinds(words: Sequence[str]) -> frozenset[str]:
    return frozenset().union(*(_kinds(word.lower()) for word in words))


def subjects(words: Sequence[str]) -> int:
    """A bit each for whether the words name people, children and animals."""
    kinds = _all_kinds(words)
    return sum((kind in kinds) << bit for bit, kind in enumerate(("people", "children", "animals")))


def may_go_with(words: Sequence[str], about: Sequence[str]) -> bool:
    """Whether `words` may be said at all, in any order, of a photo with the caption `about`."""
    said = _all_kinds(words)
    return "unfit" not in said and not (
        "romance" in said and "children" in said | _all_kinds(about)
    )


def is_tactful(sentence: Sequence[str], about: Sequence[str] = ()) -> bool:
    """`about` is a plain caption of the same photo: it may name a child whom `sentence` omits."""
    words = [word.lower() for word in sentence]
    if not may_go_with(sentence, about):
        return False
    shown = _all_kinds([*sentence, *about])
    for at, word in enumerate(words):
        kinds, spared = _kinds(word), {"people", "personal"}
        if "grim" in kinds:
            spared.add("animals")
        elif not any(kind in kinds and whom in shown for kind, whom in _NOT_SAID_OF.items()):
            continue
        # With no noun after it, the word could be about anyone in the sentence.
        described = _described(words, at)
        if not described or any(spared & _kinds(noun) for noun in described):
            return False
    return True


def _described(words: Sequence[str], at: int) -> list[str]:
    """The rest of the noun phrase that holds the word at `at`, if there is one."""
    before = next((word for word in reversed(words[:at]) if word not in _DEGREES), "the")
    if _COPULAS.fullmatch(before) or ("people" in _kinds(before) and not _is_possessive(before)):
        return []
    phrase: list[str] = []
    for word in words[at + 1 :]:
        if word in LINKING and not (word == "of" and phrase and _COLLECTIVES.fullmatch(phrase[-1])):
            break
        phrase.append(word)
    return phrase


def _is_possessive(word: str) -> bool:
    return word in ("his", "her") or word.endswith("'s")
