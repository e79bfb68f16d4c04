"""Training in several processes, which `torchrun` starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def processes_a_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def is_first() -> bool:
    return int(os.environ.get("RANK", 0)) == 0


@contextmanager
def in_turn() -> Iterator[None]:
    """The first process goes first, so the others find its features and files ready."""
    if world_size() == 1:
        yield
        return
    if not distributed.is_initialized():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group(timeout=timedelta(days=1))  # Extraction can take hours.
    if not is_first():
        distributed.barrier()
    yield
    if is_first():
        distributed.barrier()
    distributed.barrier()
