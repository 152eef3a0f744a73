"""`peekchat transcribe` and `peekchat summarise`: jobs that go through all of one file."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

from rich import progress
from rich.console import Console
from rich.table import Column
from rich.text import Text
from typer import Argument, Option

from batch.whole.output import OutputFile
from batch.whole.running import WholeFileRunner, suffixes
from batch.whole.work import Job, Order, Reading, Result, Stage, Work
from cli.assembly import turn_services
from cli.flags import with_settings
from cli.one_model import warn_of_other_models
from cli.parts import ANY_HOST
from settings.server import ServerSettings
from turns.request import Caller
from turns.sources import Sources

_FLAGS = (
    *("Model", "Remote", "Limits", "data_dir", "detail", "max_pixels"),
    *("system", "max_tokens", "temperature", "top_p", "repetition_penalty", "seed", "thinking", "thinking_budget"),
)
_LOG_SECONDS = 5
_Pages = Annotated[str, Option(help="Only these pages of a document, such as 1-3,7.")]
_Overwrite = Annotated[bool, Option("--overwrite", help="Do all the work again, and replace whatever --out holds.")]


@with_settings(*_FLAGS)
def transcribe(
    settings: ServerSettings,
    file: Annotated[str, Argument(help="A document, picture, recording or video, or its URL.")],
    out: Annotated[
        Path | None, Option(help="A .md file, or for speech also .srt, .vtt or .txt. By default Markdown is printed.")
    ] = None,
    pages: _Pages = "",
    read: Annotated[
        Reading, Option(help="auto takes a page's text layer where it has one. model reads every page, and text none.")
    ] = "auto",
    overwrite: _Overwrite = False,
) -> int:
    """Turn every page into Markdown, or all speech into text. Run it again to finish an interrupted run."""
    return _run(settings, "transcript", file, out, pages=pages, reading=read, overwrite=overwrite)


@with_settings(*_FLAGS, "frames", "media_tokens")
def summarise(
    settings: ServerSettings,
    file: Annotated[str, Argument(help="A document, text file, recording or video, or its URL.")],
    out: Annotated[
        Path | None, Option(help="A .md or .txt file, or for a recording's chapters .vtt. By default it is printed.")
    ] = None,
    chapters: Annotated[bool, Option("--chapters", help="Divide it into chapters, with their times or pages.")] = False,
    pages: _Pages = "",
    overwrite: _Overwrite = False,
) -> int:
    """Summarise all of a long file, or list its chapters. Run it again to finish an interrupted run."""
    return _run(settings, "chapters" if chapters else "summary", file, out, pages=pages, overwrite=overwrite)


def _run(
    settings: ServerSettings,
    job: Job,
    source: str,
    out: Path | None,
    *,
    pages: str,
    overwrite: bool,
    reading: Reading = "auto",
) -> int:
    """Runs a job, and returns 1 if its result is not whole."""
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    with tempfile.TemporaryDirectory(prefix="peekchat-") as scratch:
        file = Sources(settings.view, settings.limits, Path(scratch), ANY_HOST, Path()).media(source).attachment
        order = Order(
            job, file, Caller("command"), settings.default_reply, pages=pages, reading=reading, overwrite=overwrite
        )
        services = turn_services(settings)
        services.whole_file.check(order)
        output = OutputFile(out, order, services.indexes) if out else None
        if output:
            output.check(suffixes(order), overwrite=overwrite)
        warn_of_other_models(settings.model)
        result = _watched(services.whole_file, order, console)
    if output:
        output.write(result.texts[output.suffix])
    else:
        print(result.texts[".md"], end="")
    for problem in result.problems:
        console.print(Text(problem))
    if result.problems:
        console.print("The result is not whole. Running this again redoes only what is missing.")
    if out:
        console.print(Text(f"Wrote {out}."))
    return 1 if result.problems else 0


def _watched(runner: WholeFileRunner, order: Order, console: Console) -> Result:
    """Runs a job with its progress and remarks on stderr."""
    showing = _bar if console.is_terminal else _lines
    try:
        with redirect_stdout(sys.stderr), showing(console) as show:  # gptqmodel prints a banner
            return runner.run(Work(order, show, lambda remark: console.print(Text(remark))))
    except KeyboardInterrupt:
        again = "Run this again without --overwrite" if order.overwrite else "Run this again"
        console.print(f"Stopped. What is done has been kept. {again} to go on from there.")
        raise


@contextmanager
def _bar(console: Console) -> Iterator[Callable[[Stage], None]]:
    label = progress.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    with progress.Progress(
        progress.BarColumn(16), label, console=console, transient=True, expand=True, refresh_per_second=4
    ) as bar:
        row = bar.add_task("Preparing", total=None)
        yield lambda stage: bar.update(row, description=stage.label, total=stage.total, completed=stage.done)


@contextmanager
def _lines(console: Console) -> Iterator[Callable[[Stage], None]]:
    """Writes progress for a log: a line when a unit is done, and at most one in several seconds."""
    last_count, last_time = "", time.monotonic()

    def show(stage: Stage) -> None:
        nonlocal last_count, last_time
        if stage.count != last_count and time.monotonic() - last_time >= _LOG_SECONDS:
            console.print(Text(stage.label))
            last_count, last_time = stage.count, time.monotonic()

    yield show
