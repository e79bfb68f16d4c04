"""`manycap caption`, top to bottom."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from manycap.batch.outputs import Output, SidecarFiles, StandardOutput, record_file
from manycap.batch.photos import find_photos
from manycap.captioner import Captioner
from manycap.engine.confidence import CONFIDENT
from manycap.engine.query import Reply
from manycap.errors import BadQuery, ManycapError
from manycap.settings import Settings


class _Report:
    def __init__(self) -> None:
        # File names are printed, and must not be read as markup.
        self.console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self.captioned = self.doubtful = self.failed = 0

    def say(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)

    def failure(self, path: Path, error: Exception) -> None:
        self.failed += 1
        name = str(path) if str(path).isprintable() else repr(str(path))
        self.say(f"{name}: {error.strerror or error if isinstance(error, OSError) else error}")

    def success(self, reply: Reply) -> None:
        self.captioned += 1
        self.doubtful += reply.confidence < CONFIDENT

    def summary(self, done_before: int) -> None:
        counts = {
            "already done": done_before,
            "failed": self.failed,
            f"with a confidence under {CONFIDENT}": self.doubtful,
        }
        rest = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
        self.say(f"{self.captioned:,} captioned{rest}.")


def caption(
    paths: Sequence[Path],
    options: Mapping[str, Any],
    output: Path | None,
    sidecars: bool,
    overwrite: bool,
    settings: Settings,
) -> bool:
    """Returns whether every photo has its captions."""
    report = _Report()
    photos = find_photos(paths, lambda error: report.failure(Path(error.filename), error))
    if not photos:
        raise ManycapError("Found no photo. Hidden files, and files of other kinds, are skipped.")
    captioner = Captioner(**dict(settings))
    query, model = captioner.query(**options), captioner.model.manifest.model
    if query.attention and sidecars and not output:
        raise BadQuery("A sidecar has no place for attention maps. Add --output FILE.jsonl.")

    with ExitStack() as stack:
        beside_photos = SidecarFiles(overwrite)
        outputs: list[Output] = [beside_photos] if sidecars else []
        if output:
            outputs.append(stack.enter_context(record_file(output, query, model, overwrite)))
        on_screen = not outputs and sys.stdout.isatty()  # A bar would be drawn over the captions.
        outputs = outputs or [StandardOutput(query)]
        left = [photo for photo in photos if not all(each.has(photo) for each in outputs)]
        done_before = len(photos) - len(left)

        progress = stack.enter_context(_progress(report.console, hidden=on_screen))
        bar = progress.add_task("Captioning", total=len(photos), completed=done_before)
        results = stack.enter_context(closing(captioner.caption_many(left, **options)))
        for photo, result in zip(left, results, strict=True):
            _deliver(photo, result, outputs, report)
            progress.advance(bar)

    if count := beside_photos.under_whole_names:
        report.say(f"{count:,} sidecars are named as photo.jpg.txt, since photo.txt is ambiguous.")
    report.summary(done_before)
    return not report.failed


def _deliver(
    photo: Path, result: Reply | Exception, outputs: Sequence[Output], report: _Report
) -> None:
    if isinstance(result, Exception):
        return report.failure(photo, result)
    if not result.captions:
        return report.failure(photo, ManycapError("The model finished no sentence."))
    try:
        for output in outputs:
            if not output.has(photo):
                output.write(photo, result)
    except OSError as error:
        return report.failure(photo, error)
    report.success(result)


def _progress(console: Console, hidden: bool) -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = hidden or not console.is_terminal
    return Progress(*columns, console=console, redirect_stdout=False, disable=hidden)
