"""Gives small, coarse JPEGs the features that their originals would have had.

Swin-T's features show how a photo was saved. If one source is all thumbnails, a head learns to use
that source's words only for thumbnails, and the photos that users send get little of it.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from manycap.engine.feature_cache import is_cached, write_features
from manycap.engine.features import FEATURE_WIDTH, REGIONS
from manycap.engine.images import SIDE, as_shown
from manycap.settings import Settings
from manycap.training.corpus import Corpus, Subject
from manycap.training.features import cached_features, features_of
from manycap.training.networks.expected_words import pooled
from manycap.training.regression import ridge

_FEWEST_ORIGINALS, _MOST_ORIGINALS = 200, 1500
_COARSE_STEP = 6  # the first in a JPEG's table, at a quality of about 80
_THUMBNAIL_SIDE, _THUMBNAIL_QUALITY = 320, 75
_LEFT_AS_SAVED = 10  # One in this many, since some users do send thumbnails.
_REGION_PENALTY, _PHOTO_PENALTY = 0.1, 4  # for each example


def restored(corpus: Corpus, folder: Path, settings: Settings) -> Corpus:
    """The first stage to ask writes the new features into `folder`."""
    subjects = {one.photo: one for one in corpus.training if one.photo}
    kinds = {photo: _kind(photo) for photo in subjects}
    originals = [subjects[photo] for photo, kind in kinds.items() if kind == "original"]
    if len(originals) < _FEWEST_ORIGINALS:
        return corpus
    thumbnails = [
        one.features
        for one in corpus.training
        if one.photo and one.features and kinds[one.photo] == "thumbnail"
    ]
    files = {file: folder / file.name for at, file in enumerate(thumbnails) if at % _LEFT_AS_SAVED}
    if missing := [file for file, new in files.items() if not is_cached(new)]:
        order = np.random.default_rng(0).permutation(len(originals))[:_MOST_ORIGINALS]
        restore = _fitted([originals[at] for at in order], settings)
        for file in missing:
            write_features(files[file], restore(features_of([file]))[0].numpy())
    training = [
        replace(one, features=files[one.features]) if one.features in files else one
        for one in corpus.training
    ]
    return replace(corpus, training=training)


def _kind(photo: Path) -> str:
    with Image.open(photo) as image:
        if max(image.size) > 2 * SIDE:
            return "original"
        tables = getattr(image, "quantization", {})
        return "thumbnail" if any(table[0] >= _COARSE_STEP for table in tables.values()) else "fine"


def _fitted(originals: Sequence[Subject], settings: Settings) -> Callable[[Tensor], Tensor]:
    """Learns what a thumbnail lacks: first region by region, then for the photo as a whole."""
    with tempfile.TemporaryDirectory() as name:
        copies = [Path(name) / f"{index}.jpg" for index in range(len(originals))]
        for original, copy in zip(originals, copies, strict=True):
            assert original.photo is not None
            with Image.open(original.photo) as image:
                small = as_shown(image)
                small.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
                small.save(copy, quality=_THUMBNAIL_QUALITY)
        coarse = features_of(cached_features(copies, settings))
    lacks = features_of(one.features for one in originals) - coarse
    regions, whole = coarse[:, :REGIONS], pooled(coarse).flatten(1)
    by_region = ridge(regions, lacks[:, :REGIONS], _REGION_PENALTY * REGIONS * len(coarse))
    lacks[:, :REGIONS] -= by_region(regions)
    spread = whole.std(0)
    by_photo = ridge(whole / spread, pooled(lacks).flatten(1), _PHOTO_PENALTY * len(coarse))

    def restore(features: Tensor) -> Tensor:
        lacking = by_photo(pooled(features).flatten(1) / spread)
        for_regions, for_early = lacking[:, None].split(FEATURE_WIDTH, -1)
        return features + torch.cat([by_region(features[:, :REGIONS]) + for_regions, for_early], 1)

    return restore
