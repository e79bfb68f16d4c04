"""Training for the heads that read a photo."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from manycap.errors import DataError
from manycap.training.batches import training_batches, validation_batches
from manycap.training.corpus import Corpus
from manycap.training.course import Course, donor
from manycap.training.fit import Lesson
from manycap.training.heads import NETWORKS, bundled_network
from manycap.training.recipes import PRESETS, Stage
from manycap.training.run import Run
from manycap.training.tasks.base import Task
from manycap.training.tasks.latents import LatentsTask
from manycap.training.tasks.scst import ScstTask
from manycap.training.tasks.words import WordsTask


class PhotoCourse(Course):
    def __init__(self, head: str, run: Run, out: Path, corpus: Corpus) -> None:
        self.corpus = corpus
        self.facts = {"photos": len(corpus.training), "text_only_photos": len(corpus.texts)}
        recipe = PRESETS[run.preset][head]
        if init := run.init_bundle():
            if head not in init.manifest.heads:
                raise DataError(f"{init.folder} has no {head} to fine-tune. Use --init scratch.")
            self.network, self.stages = bundled_network(head, init), recipe.fine_tuning
            return
        sizes = replace(recipe.sizes, vocabulary=len(corpus.vocabulary.pieces), variant=run.variant)
        self.network, self.stages = NETWORKS[head](sizes), recipe.stages
        if trained := donor(head, run, out):
            for part in ("project", "cue_encoder", "decoder"):
                weights = trained.get_submodule(part).state_dict()
                self.network.get_submodule(part).load_state_dict(weights)

    def lesson(self, stage: Stage) -> Lesson:
        return Lesson(
            self._task(self.network, stage),
            training_batches(self.corpus, stage),
            validation_batches(self.corpus.validation, stage),
        )

    def _task(self, network: Any, stage: Stage) -> Task[Any]:
        if stage.task == "scst":
            return ScstTask(network, stage, self.corpus)
        return (LatentsTask if stage.task == "latents" else WordsTask)(network, stage)
