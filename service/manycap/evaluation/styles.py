"""DRGCap's tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from manycap.dataset import StyledCaption
from manycap.engine.decoder import alone
from manycap.engine.heads.drgcap import Drgcap
from manycap.engine.images import preprocess_file
from manycap.engine.model import Model
from manycap.engine.query import Caption, Query
from manycap.errors import DataError
from manycap.evaluation.accuracy import Accuracy, Columns, tokenised
from manycap.evaluation.captioning import in_threads, styled_captions
from manycap.evaluation.judge import Judge, of_changes
from manycap.settings import Settings

_PAPERS_SCORES = ("BLEU-1", "BLEU-3", "METEOR", "CIDEr")


def judges(
    styled: Sequence[StyledCaption], styles: Sequence[str], plain: Sequence[str]
) -> dict[str, Judge]:
    """Each learns from a style's training sentences and as many plain ones.

    Those are of the same photos where the data has them, and from `plain` otherwise.
    """
    found = {}
    for style in styles:
        if own := [one for one in styled if one.style == style and one.split == "train"]:
            factual = [
                one.factual[at % len(one.factual)] for at, one in enumerate(own) if one.factual
            ]
            if not (factual := [*factual, *plain][: len(own)]):
                raise DataError(
                    f"Scoring '{style}' needs plain captions to tell it from. "
                    "Give --data photos with a train split, and --styled the sentences."
                )
            found[style] = Judge([one.text for one in own], factual)
    return found


def of_photos(captions: Sequence[Mapping[str, Caption]], judges: Mapping[str, Judge]) -> Columns:
    """Takes each photo's captions by style. Needs no references."""

    def is_its_own(style: str, photo: Mapping[str, Caption]) -> bool:
        return [other.text for other in photo.values()].count(photo[style].text) == 1

    columns = {}
    for style in captions[0]:
        own = [photo[style] for photo in captions]
        columns[style] = {
            **(judges[style].of_style(own) if style in judges else {}),
            **of_changes(own),
            "unlike the other styles %": 100 * fmean(is_its_own(style, one) for one in captions),
            "no caption %": 100 * fmean(not caption.text for caption in own),
        }
    return columns


def against_references(
    model: Model, styled: Sequence[StyledCaption], judges: Mapping[str, Judge], settings: Settings
) -> dict[str, Columns]:
    """Where a photo is absent, one of its plain captions is restyled, and scored apart."""
    by_subject: dict[str, list[StyledCaption]] = defaultdict(list)
    for one in styled:
        if one.style in judges and (one.photo or one.factual):
            by_subject[one.subject].append(one)
    subjects, head = list(by_subject.values()), model.heads["drgcap"]
    assert isinstance(head, Drgcap)

    def caption(seed: int) -> dict[str, Caption]:
        first, styles = subjects[seed][0], {one.style for one in subjects[seed]}
        if first.photo:
            (features,) = model.encode([preprocess_file(first.photo, settings.max_pixels)])
            return styled_captions(model, features, styles, seed)
        given, nothing = [Caption(text=first.factual[0], score=0)], Caption(text="", score=0)
        return {
            style: next(iter(alone(head.restyle(given, Query(style=style, seed=seed)))), nothing)
            for style in styles
        }

    results = in_threads(caption, len(subjects), "Restyling", settings)
    tables: dict[str, Columns] = defaultdict(dict)
    for title, has_photo in (("styles, from the photo", True), ("styles, from a caption", False)):
        for style, judge in judges.items():
            pairs = [
                (result[style], [one.text for one in subject if one.style == style])
                for result, subject in zip(results, subjects, strict=True)
                if style in result and bool(subject[0].photo) == has_photo
            ]
            if pairs:
                captions, references = zip(*pairs, strict=True)
                tables[title][style] = _papers_row(captions, references, judge)
    return tables


def _papers_row(
    captions: Sequence[Caption], references: Sequence[Sequence[str]], judge: Judge
) -> dict[str, float]:
    texts = [text for (text,) in tokenised([[caption.text] for caption in captions])]
    scores = Accuracy(tokenised(references)).of_single(texts)
    return {
        "photos": len(captions),
        **{name: scores[name] for name in _PAPERS_SCORES},
        **judge.of_style(captions),
    }
