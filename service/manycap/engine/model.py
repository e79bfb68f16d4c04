"""A loaded bundle. Its methods block, and may be called from many threads at once."""

import secrets
from collections.abc import Sequence

import numpy as np

from manycap.engine.bundle import BACKBONE_GRAPH, CONFIDENCE, MANIFEST, VOCABULARY, Bundle
from manycap.engine.confidence import Confidence
from manycap.engine.heads import HEADS
from manycap.engine.hub import backbone_weights
from manycap.engine.images import SIDE, Pixels
from manycap.engine.query import MAX_ROWS, Query, Reply
from manycap.engine.runtime import Runtime
from manycap.engine.vocabulary import Vocabulary
from manycap.engine.weights import Floats, StoredWeights
from manycap.errors import BadQuery, BundleError
from manycap.settings import Settings

_GPU_BATCH = 16


class Model:
    def __init__(self, settings: Settings) -> None:
        bundle = Bundle(settings.models)
        self.manifest = bundle.manifest
        if unknown := self.manifest.heads.keys() - HEADS.keys():
            raise BundleError(
                f"{bundle.folder / MANIFEST} has a head that this version lacks: "
                f"{', '.join(unknown)}. Upgrade manycap."
            )
        runtime = Runtime(settings.device, settings.precision)
        self.device = runtime.device
        self.max_batch = settings.max_batch or (_GPU_BATCH if self.device == "cuda" else 1)
        # An int8 scale is taken from the whole batch, so it would tie a photo to its batch mates.
        self.int8_backbone = runtime.int8 and self.max_batch == 1
        weights = StoredWeights(backbone_weights(self.manifest.backbone, settings.cache))
        self._backbone = runtime.session(bundle.file(BACKBONE_GRAPH), weights, self.int8_backbone)
        vocabulary = Vocabulary.load(bundle.file(VOCABULARY))
        self.heads = {
            name: head(bundle, runtime, vocabulary)
            for name, head in HEADS.items()
            if name in self.manifest.heads
        }
        self.confidence = Confidence.load(bundle.file(CONFIDENCE))

    def resolved(self, query: Query) -> Query:
        """`query` with its head and seed filled in. Raises `BadQuery` if it cannot be met."""
        if query.style is not None and query.style.lower() not in self.manifest.styles:
            raise BadQuery(f"style must be one of: {', '.join(self.manifest.styles)}.")
        usual = "hcva" if query.n > 1 else "epspa"
        default = usual if usual in self.heads else next(iter(self.heads))
        name = default if query.head is None else query.head.lower()
        if name not in self.heads:
            raise BadQuery(f"head must be one of: {', '.join(self.heads)}.")
        head = self.heads[name]
        head.check(query)
        if (rows := query.n * (query.beam or head.default_beam)) > MAX_ROWS:
            raise BadQuery(f"n times beam is {rows}; the limit is {MAX_ROWS}. Lower one of them.")
        seed = secrets.randbits(32) if query.seed is None else query.seed
        return query.model_copy(update={"head": name, "seed": seed})

    def encode(self, photos: Sequence[Pixels]) -> Floats:
        """One Swin-T pass over at most `max_batch` photos: [photo, region, channel]."""
        features: Floats = self._backbone.run(None, {"pixels": np.stack(photos)})[0]
        return features

    def reply(self, features: Floats, query: Query) -> Reply:
        query = self.resolved(query)
        assert query.head is not None
        assert query.seed is not None
        return Reply(
            captions=self.heads[query.head].caption(features, query),
            confidence=round(self.confidence(features), 3),
            head=query.head,
            seed=query.seed,
            model=self.manifest.model,
        )

    def warm_up(self) -> None:
        (features,) = self.encode([np.zeros((SIDE, SIDE, 3), np.uint8)])
        for name in self.heads:
            self.reply(features, Query(head=name))
