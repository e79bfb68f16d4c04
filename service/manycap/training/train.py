"""`manycap train`, top to bottom."""

import logging
import math
import os
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from manycap.engine.bundle import CONFIDENCE, VOCABULARY, Bundle, HeadEntry, head_files
from manycap.errors import DataError
from manycap.settings import Settings
from manycap.training.confidence import fit_confidence
from manycap.training.corpus import Corpus, load_corpus
from manycap.training.fit import fit
from manycap.training.heads import NETWORKS, load_network, load_weights, save_float_weights
from manycap.training.networks.decoder import CaptionNetwork
from manycap.training.recipes import PRESETS, Stage
from manycap.training.run import Run, weights_file
from manycap.training.tasks.base import Task
from manycap.training.tasks.latents import LatentsTask
from manycap.training.tasks.scst import ScstTask
from manycap.training.tasks.words import WordsTask

log = logging.getLogger(__name__)


def train(
    heads: list[str],
    data: Path,
    text: Path | None,
    out: Path,
    init: Bundle | None,
    preset: str,
    variant: str,
    max_minutes: float | None,
    settings: Settings,
) -> bool:
    """Returns whether every stage finished. The time limit leaves out feature extraction."""
    if init and (preset == "paper" or variant != "whole"):
        raise DataError("A fine-tune keeps its bundle's network. Add --init scratch to change it.")
    # Each caption length has its own compiled CPU kernels, more than oneDNN keeps by default.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16384")
    corpus = load_corpus(data, text, init, PRESETS[preset][heads[0]].sizes, settings)
    run = Run(
        preset=preset,
        variant=variant,
        init=init.folder.resolve() if init else None,
        init_model=init.manifest.model if init else None,
        data=corpus.digest(),
    ).started_or_resumed(out)
    corpus.vocabulary.save(out / VOCABULARY)
    if not (out / CONFIDENCE).exists():
        fit_confidence(corpus, 24 if preset == "tiny" else 900, settings).save(out / CONFIDENCE)
    torch.set_flush_denormal(True)  # Probabilities near zero are very slow on some CPUs.
    deadline = time.monotonic() + (math.inf if max_minutes is None else 60 * max_minutes)
    return all(_train_head(head, run, out, corpus, deadline) for head in heads)


def _train_head(head: str, run: Run, out: Path, corpus: Corpus, deadline: float) -> bool:
    network, stages = _starting_point(head, run, out, corpus)
    for number, stage in enumerate(stages):
        folder = out / head / stage.task
        if (finished := folder / "weights.safetensors").exists():
            load_weights(network, finished)
            continue
        log.info("Training %s: %s", head, stage.task)
        done = fit(_task(network.train(), stage, corpus), corpus, folder, deadline)
        recipe = {
            "preset": run.preset,
            "started_from": run.init_model,
            "photos": len(corpus.training),
            "text_only_photos": len(corpus.texts),
            "stages": [asdict(stage) for stage in stages[: number + 1]],
            "last_stage_done": done,
        }
        save_float_weights(network, weights_file(out, head))
        run.heads[head] = HeadEntry(sizes=asdict(network.sizes), recipe=recipe)
        run.save(out)
        if done < 1:
            return False
        save_float_weights(network, finished)
    return True


def _starting_point(
    head: str, run: Run, out: Path, corpus: Corpus
) -> tuple[CaptionNetwork, tuple[Stage, ...]]:
    recipe, init = PRESETS[run.preset][head], run.init_bundle()
    if init:
        if head not in init.manifest.heads:
            raise DataError(f"{init.folder} has no {head} head to fine-tune. Use --init scratch.")
        return load_network(
            head, init.manifest.heads[head], init.file(head_files(head)[0])
        ), recipe.fine_tuning
    torch.manual_seed(0)
    network = NETWORKS[head](
        replace(recipe.sizes, vocabulary=len(corpus.vocabulary.pieces), variant=run.variant)
    )
    if trained := next((other for other in run.heads if other != head), None):
        donor = load_network(trained, run.heads[trained], weights_file(out, trained))
        for part in ("project", "cue_encoder", "decoder"):
            network.get_submodule(part).load_state_dict(donor.get_submodule(part).state_dict())
    return network, recipe.stages


def _task(network: Any, stage: Stage, corpus: Corpus) -> Task[Any]:
    if stage.task == "scst":
        return ScstTask(network, stage, corpus)
    return LatentsTask(network, stage) if stage.task == "latents" else WordsTask(network, stage)
