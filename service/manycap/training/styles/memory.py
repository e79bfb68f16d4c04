"""Fills the memory with the style words that are worth using again."""

from collections.abc import Sequence
from statistics import median

from manycap.engine.memory import Memory, StyleMemory
from manycap.errors import DataError
from manycap.training.styles.corpus import StyledCorpus
from manycap.training.styles.disentangle import Split

_TELLING = 2.0


def remembered(
    splits: Sequence[Split], corpus: StyledCorpus, earlier: Memory
) -> tuple[Memory, dict[str, list[Split]]]:
    """`earlier` with the corpus's styles added or replaced, and the splits behind its entries."""
    vocabulary = corpus.vocabulary
    words = {**vocabulary.new_words([one.words for one in corpus.training]), **earlier.words}
    known = {word.lower() for word in (*vocabulary.counts, *words)}
    styles, entries = dict(earlier.styles), {}
    for style in corpus.styles:
        usable = [
            split
            for split in splits
            if split.sentence.style == style
            and split.is_clean
            and known.issuperset(map(str.lower, split.phrase))
        ]
        if not usable:
            raise DataError(
                f"No style words were found in the '{style}' sentences. "
                "Each should say what a photo shows, and add a few words in the style."
            )
        entries[style] = _recognisable(_usual(usable), corpus.telling_words(style))
        pairs = [(split.content, split.phrase) for split in entries[style]]
        styles[style] = StyleMemory.of(pairs, vocabulary)
    return Memory(styles, words), entries


def _usual(splits: Sequence[Split]) -> list[Split]:
    """A long phrase mostly brings in things that only its own photo shows."""
    limit = 2 * median(len(split.phrase) for split in splits)
    return [split for split in splits if len(split.phrase) < limit]


def _recognisable(splits: Sequence[Split], telling: dict[str, float]) -> list[Split]:
    """Leaves out phrases that a plain caption could have, but never over half."""
    scores = [
        split.sureness * sum(telling[word.lower()] for word in split.phrase) for split in splits
    ]
    least = min(_TELLING, median(scores))
    return [split for split, score in zip(splits, scores, strict=True) if score >= least]
