"""The cost of a request over HTTP, as a ratio to a bare fp32 Swin-T pass on the same cores.

Usage: python benchmarks/request_cost.py FOLDER_OF_PHOTOS
"""

import itertools
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import onnxruntime
import rich
from rich.table import Table

from manycap.engine.bundle import BACKBONE_GRAPH, Bundle
from manycap.engine.graphs import filled_graph
from manycap.engine.hub import backbone_weights
from manycap.engine.images import preprocess
from manycap.engine.weights import StoredWeights
from manycap.settings import Settings

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from serving import running_server

ROUNDS, PHOTOS = 5, 32
MAX_RATIO, MAX_MEGABYTES = 2.0, 1000
Work = Callable[[int], object]


def milliseconds_each(work: Work, count: int, clients: int) -> float:
    with ThreadPoolExecutor(clients) as pool:
        start = time.perf_counter()
        list(pool.map(work, range(count)))
        return 1000 * (time.perf_counter() - start) / count


def bare_pass(photos: list[bytes], threads: int, settings: Settings) -> Work:
    """Swin-T alone: the photos are decoded beforehand."""
    bundle = Bundle(settings.models)
    weights = StoredWeights(backbone_weights(bundle.manifest.backbone, settings.cache))
    graph = filled_graph(bundle.file(BACKBONE_GRAPH), weights, int8=False).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # not into the next timing
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    inputs = [{"pixels": preprocess(photo, settings.max_pixels)[None]} for photo in photos]
    return lambda index: session.run(None, inputs[index])


def peak_megabytes(pid: int) -> float:
    """Linux's high-water mark of resident memory, start-up included."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def main(folder: Path) -> bool:
    settings = Settings()
    files = sorted(folder.glob("*.jpg"))
    files = files[:: max(1, len(files) // PHOTOS)]
    photos = [file.read_bytes() for file in itertools.islice(itertools.cycle(files), PHOTOS)]
    started = time.perf_counter()
    with running_server(device="cpu") as server:
        start_up = time.perf_counter() - started

        def request(n: int, index: int) -> object:
            return server.reply(photos[index], n=n)

        # A lone pass gets every core. Under load, one single-threaded stream a core is fastest.
        cases: dict[tuple[str, str], tuple[Work, int]] = {
            ("bare Swin-T", "alone"): (bare_pass(photos, settings.threads, settings), 1),
            ("bare Swin-T", "loaded"): (bare_pass(photos, 1, settings), settings.threads),
        }
        for n in (1, 20, 100):
            cases[f"n={n}", "alone"] = (partial(request, n), 1)
            cases[f"n={n}", "loaded"] = (partial(request, n), 16)
        rounds = [
            {
                case: milliseconds_each(work, PHOTOS, clients)
                for case, (work, clients) in cases.items()
            }
            for _ in range(ROUNDS)
        ]
        megabytes = peak_megabytes(server.process.pid)

    costs = {case: median(timings[case] for timings in rounds) for case in cases}
    ratios = {case: cost / costs["bare Swin-T", case[1]] for case, cost in costs.items()}
    table = Table("", "alone, ms", "ratio", "under load, ms a photo", "ratio")
    for name in dict.fromkeys(name for name, _ in cases):
        cells = [
            (f"{costs[name, load]:.1f}", f"{ratios[name, load]:.2f}")
            for load in ("alone", "loaded")
        ]
        table.add_row(name, *itertools.chain(*cells))
    rich.print(table)
    print(f"{settings.threads} cores, ready in {start_up:.1f} s, peak memory {megabytes:.0f} MB")
    return (
        max(ratios["n=20", "alone"], ratios["n=20", "loaded"]) <= MAX_RATIO
        and megabytes < MAX_MEGABYTES
    )


if __name__ == "__main__":
    if len(sys.argv) != 2 or not any(Path(sys.argv[1]).glob("*.jpg")):
        sys.exit(__doc__)
    if not main(Path(sys.argv[1])):
        sys.exit(f"Missed: n=20 within {MAX_RATIO} times the pass, and under {MAX_MEGABYTES} MB.")
