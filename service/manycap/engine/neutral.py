"""Rewords a caption so that it does not state anyone's gender."""

import re
from collections.abc import Sequence

_NOUNS = {
    "person": "man woman lady guy gentleman dude fellow gal male female",
    "people": "men women ladies guys gentlemen dudes gals males females",
    "child": "boy girl lad son daughter schoolboy schoolgirl",
    "children": "boys girls lads sons daughters schoolboys schoolgirls",
    "parent": "mother father mom dad mum mama momma mommy daddy papa",
    "parents": "mothers fathers moms dads",
    "grandparent": "grandmother grandfather grandma grandpa granny",
    "grandchild": "grandson granddaughter",
    "sibling": "brother sister",
    "siblings": "brothers sisters",
    "relative": "aunt uncle niece nephew",
    "partner": "husband wife boyfriend girlfriend",
    "partners": "husbands wives boyfriends girlfriends",
    "newlywed": "bride groom bridegroom",
    "newlyweds": "brides grooms",
    "attendant": "bridesmaid groomsman stewardess doorman maid",
    "attendants": "bridesmaids groomsmen maids",
    "businessperson": "businessman businesswoman",
    "businesspeople": "businessmen businesswomen",
    "officer": "policeman policewoman serviceman patrolman guardsman",
    "officers": "policemen policewomen servicemen",
    "firefighter": "fireman",
    "firefighters": "firemen",
    "fisher": "fisherman",
    "fishers": "fishermen",
    "worker": "workman repairman handyman craftsman deliveryman mailman postman",
    "workers": "workmen repairmen craftsmen",
    "salesperson": "salesman saleswoman",
    "photographer": "cameraman",
    "photographers": "cameramen",
    "player": "sportsman baseman lineman",
    "players": "sportsmen linemen",
    "batter": "batsman",
    "rider": "cowboy cowgirl horseman",
    "riders": "cowboys cowgirls horsemen",
    "server": "waiter waitress",
    "servers": "waiters waitresses",
    "actor": "actress",
    "host": "hostess",
    "dancer": "ballerina",
    "dancers": "ballerinas",
    "people's": "mens womens",
}
_NEUTRAL = {word: neutral for neutral, words in _NOUNS.items() for word in words.split()}
_PRONOUNS = {
    "he": "they", "she": "they", "he's": "they're", "she's": "they're", "him": "them",
    "his": "their", "hers": "theirs", "himself": "themselves", "herself": "themselves",
}  # fmt: skip
_PLURAL_VERBS = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
# After these, the word before is no owner or adjective: "behind her is", "a male in".
_NOT_NOUNS = re.compile(
    r",|and|or|an?|the|as|at|by|for|from|in|into|near|next|of|on|to|while|with|is|are|has|who|that"
    r"|behind|up|down|off|out|over|through|across|around|under|wears|holds|sits|stands|looks"
)
_ACTIONS = re.compile(r"(?!sibling|string|swing|wedding|king|ring)\w+ing|dressed|\w+[^su]s")
_OBJECT_MAKERS = re.compile(r"behind|beside|near|around|watch(es|ing)?")
_THINGS = {"cowboy": {"hat", "hats", "boots", "boot"}, "cowgirl": {"hat", "boots"}}


def gender_neutral(words: Sequence[str]) -> list[tuple[str, int]]:
    """Returns the new words, each with the index of the word that it stands for."""
    lower = [word.lower() for word in words]
    result: list[tuple[str, int]] = []
    for index, word in enumerate(lower):
        before, after = lower[index - 1] if index else "", "".join(lower[index + 1 : index + 2])
        if (neutral := _reworded(before, word, after)) is not None:
            result.append((words[index] if neutral == word else neutral, index))
    return _with_articles_mended(_merged(result))


def _reworded(before: str, word: str, after: str) -> str | None:
    stands_alone = not after or bool(_NOT_NOUNS.fullmatch(after))
    if before in ("he", "she") and word not in ("and", "or"):
        return _plural_verb(word)
    if word == "her":
        is_object = stands_alone or (_OBJECT_MAKERS.fullmatch(before) and after.endswith("ing"))
        return "them" if is_object else "their"
    if word == "his" and not after:
        return "theirs"
    if word in ("male", "female") and not stands_alone and not _is_action(after):
        return None  # "a male tennis player"
    if after in _THINGS.get(word, ()):
        return word
    if before == "baby" and word in ("boy", "girl"):
        return None
    return _PRONOUNS.get(word) or re.sub(
        r"[a-z]+", lambda part: _NEUTRAL.get(part[0], part[0]), word
    ).replace("people'", "people's").replace("'ss", "'s")


def _is_action(word: str) -> bool:
    return bool(_ACTIONS.fullmatch(word)) and not word.endswith(
        ("ers", "ors", "ists", "ents", "etes")
    )


def _plural_verb(verb: str) -> str:
    if verb in _PLURAL_VERBS:
        return _PLURAL_VERBS[verb]
    for ending, plural in (
        (r"(?<=\w\w)ies$", "y"),
        (r"(?<=ch|sh|ss|.x)es$", ""),
        (r"(?<!s)s$", ""),
    ):
        if re.search(ending, verb):
            return re.sub(ending, plural, verb)
    return verb


_PAIRS = {
    "person": "people",
    "child": "children",
    "newlywed": "newlyweds",
    "parent": "parents",
    "partner": "partners",
    "sibling": "siblings",
}


def _merged(words: list[tuple[str, int]]) -> list[tuple[str, int]]:
    """Makes "a person and a person" two people, and "people and people" just people."""
    for index, (word, source) in enumerate(words):
        if word != "and" or index == 0:
            continue
        noun, rest = words[index - 1][0], [text for text, _ in words[index + 1 : index + 4]]
        if noun not in rest or (noun not in _PAIRS and noun not in _PAIRS.values()):
            continue
        end = index + 2 + rest.index(noun)
        start = max(
            (at for at in range(max(0, index - 3), index) if words[at][0] in ("a", "an", "the")),
            default=None,
        )
        if noun in _PAIRS and start is not None:
            second = [
                text for text, _ in words[index + 1 : end - 1] if text not in ("a", "an", "the")
            ]
            shared = [
                pair
                for pair in words[start + 1 : index - 1]
                if pair[0] in second or not second and rest[0] == noun
            ]
            pair = [("two", source), *shared, (_PAIRS[noun], words[index - 1][1])]
            return _merged([*words[:start], *pair, *words[end:]])
        if rest[0] == noun:
            return _merged([*words[:index], *words[end:]])
    return words


def _with_articles_mended(words: list[tuple[str, int]]) -> list[tuple[str, int]]:
    for index, ((word, source), (following, _)) in enumerate(zip(words, words[1:], strict=False)):
        if word.lower() in ("a", "an") and (
            following in _NOUNS or words[index + 1][1] > source + 1
        ):
            words[index] = ("an" if following[0].lower() in "aeiou" else "a", source)
    return words
