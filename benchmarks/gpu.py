"""Checks CUDA's captions against the CPU's, and measures it, in fp32 and fp16.

Exits with 1 if either disagrees.
"""

import time
from pathlib import Path
from statistics import fmean

import rich
import typer
from rich.table import Table

from contenders import photos_in
from manycap.engine.model import Model
from manycap.engine.query import Query
from manycap.engine.scheduler import Scheduler
from manycap.settings import Settings

LEAST_AGREEMENT = {"float": 0.95, "half": 0.85}  # Rounding can tip a near tie between two words.


def captioned(
    model: Model, settings: Settings, photos: list[bytes], options: dict[str, int | str]
) -> tuple[list[set[str]], float]:
    """Each photo's captions, and the photos a second with all of them waiting at once."""
    with Scheduler(model, settings) as scheduler:
        start = time.perf_counter()
        jobs = [
            scheduler.submit(photo, Query(seed=seed, **options))
            for seed, photo in enumerate(photos)
        ]
        captions = [{caption.text for caption in job.result().captions} for job in jobs]
        return captions, len(photos) / (time.perf_counter() - start)


def main(folder: Path, count: int = 200, device: str = "cuda") -> None:
    """Uses --count JPEG photos from FOLDER. `--device cpu` rehearses it without a GPU."""
    photos = photos_in(folder, count)
    queries = {"n=1": {}, "n=20": {"n": 20}, "humor": {"style": "humor"}}
    table, agrees = Table("", "request", "same captions %", "photos a second", ""), True
    expected: dict[str, list[set[str]]] = {}
    for where, precision in (("cpu", "float"), (device, "float"), (device, "half")):
        settings = Settings(device=where, precision=precision, max_queue=len(photos))
        model = Model(settings)
        model.warm_up()
        for name, options in queries.items():
            captions, rate = captioned(model, settings, photos, options)
            pairs = zip(captions, expected.setdefault(name, captions), strict=True)
            same = fmean(len(got & wanted) / max(1, len(wanted)) for got, wanted in pairs)
            agrees &= (is_close := same >= LEAST_AGREEMENT[precision])
            verdict = "" if is_close else "DISAGREES"
            table.add_row(
                f"{where}, {precision}", name, f"{100 * same:.1f}", f"{rate:.1f}", verdict
            )
    rich.print(table)
    raise typer.Exit(not agrees)


if __name__ == "__main__":
    typer.run(main)
