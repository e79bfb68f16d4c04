"""Runs a head's two graphs under the search, for one request or for several together."""

import math
from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from manycap.engine.bundle import Bundle, head_files
from manycap.engine.rules import Rules
from manycap.engine.runtime import Runtime
from manycap.engine.search import Choices, Draft, Indices, search
from manycap.engine.vocabulary import padded_rows
from manycap.engine.weights import Floats

_Result = TypeVar("_Result")
_ON_HOST = ("log_probs", "choices", "attention")
_MAX_ROWS = 512  # that requests may fill together. It bounds a step's memory.


class Task(NamedTuple):
    """One beam search for each group."""

    decoder: "Decoder"
    sources: Mapping[str, NDArray[Any]]  # [source, ...]: one for all groups, or one for each
    groups: int
    beam: int
    noise: Mapping[str, Floats] = {}  # [position, group, latent]
    margin: float = math.inf  # as `search` takes it, and the same for all of a head's tasks


# A head yields each task and is sent its drafts, so that requests can share their steps.
Decoding = Generator[Task, list[Draft], _Result]


class Decoder:
    def __init__(
        self, head: str, bundle: Bundle, runtime: Runtime, rules: Rules, reads_photos: bool
    ) -> None:
        weights, read_graph, step_graph = map(bundle.file, head_files(head))
        self._sizes, self._rules = bundle.manifest.heads[head].sizes, rules
        self._read = runtime.session(read_graph, weights, may_use_int8=not reads_photos)
        self._step = runtime.session(step_graph, weights)
        past = [name for name in self._step.inputs if name.startswith("past_")]
        self._cache = {name: name.replace("past", "present") for name in past}
        self._reads_photos = reads_photos

    def run(self, tasks: Sequence[Task]) -> list[list[Draft]]:
        """Each task's finished drafts. Keys, values and caches stay on the device throughout."""
        sources = {
            name: _joined([task.sources[name] for task in tasks]) for name in tasks[0].sources
        }
        noise = {
            name: np.concatenate([task.noise[name] for task in tasks], 1) for name in tasks[0].noise
        }
        task_of = np.repeat(np.arange(len(tasks)), [task.groups for task in tasks])
        source_of = task_of if self._reads_photos else np.arange(len(task_of))
        # Rows that all read one photo share one copy of its keys and values.
        shared = 1 if self._reads_photos and len(tasks) == 1 else None
        heads = self._sizes["heads"]
        empty = np.zeros((1, heads, 0, self._sizes["width"] // heads), np.float32)
        state = self._read.run(sources, on_host=())
        state |= dict.fromkeys(self._cache, empty)
        position = 0

        def step(tokens: Indices, parents: Indices, groups: Indices) -> Choices:
            nonlocal position
            inputs = {name: values[position, groups] for name, values in noise.items()}
            inputs |= {"tokens": tokens, "parents": parents, "position": np.array([position])}
            outputs = self._step.run(
                {**state, **inputs, "sources": source_of[groups[:shared]]}, _ON_HOST
            )
            state.update({past: outputs[present] for past, present in self._cache.items()})
            position += 1
            return Choices(*(outputs[name] for name in _ON_HOST))

        beams = [task.beam for task in tasks for _ in range(task.groups)]
        drafts: list[list[Draft]] = [[] for _ in tasks]
        for draft in search(step, self._rules, beams, self._sizes["max_tokens"], tasks[0].margin):
            task = task_of[draft.group]
            drafts[task].append(draft._replace(group=draft.group - int(task_of.searchsorted(task))))
        return drafts


def _joined(batches: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if batches[0].ndim == 2:  # rows of tokens
        return padded_rows([row for batch in batches for row in batch])
    return np.concatenate(batches)


def together(decodings: Sequence[Decoding[_Result]]) -> list[_Result]:
    """Runs them to their ends. Tasks that wait for one decoder share its calls."""
    results: dict[int, _Result] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(decodings)))
    while answers:
        waiting: dict[Decoder, dict[int, Task]] = defaultdict(dict)
        for index, drafts in answers.items():
            try:
                task = decodings[index].send(drafts)
                waiting[task.decoder][index] = task
            except StopIteration as end:
                results[index] = end.value
        answers = {}
        for decoder, tasks in waiting.items():
            for batch in _batches(tasks):
                answers.update(zip(batch, decoder.run(list(batch.values())), strict=True))
    return [results[index] for index in range(len(decodings))]


def _batches(tasks: Mapping[int, Task]) -> list[dict[int, Task]]:
    batches, rows = list[dict[int, Task]](), _MAX_ROWS
    for index, task in tasks.items():
        if (rows := rows + task.groups * task.beam) > _MAX_ROWS:
            batches.append({})
            rows = task.groups * task.beam
        batches[-1][index] = task
    return batches


def alone(decoding: Decoding[_Result]) -> _Result:
    return together([decoding])[0]
