"""`peekchat batch`: one answer for each file, from each model."""

from pathlib import Path
from typing import Annotated

from rich.console import Console
from rich.text import Text
from typer import Argument, Option

from batch.outputs import Captions, Table
from batch.paths import files_to_ask_about
from batch.running import Question
from cli import answering, presets
from cli.assembly import turn_services
from cli.flags import with_settings
from cli.one_model import warn_of_other_models
from cli.parts import SAMPLING_HELP, expand_wildcards
from messages.errors import BadInput
from messages.parts import Sampling
from messages.units import counted
from settings.server import ServerSettings


@with_settings("Model", "Remote", "Reply", "Media", "Limits", "data_dir")
def batch(
    settings: ServerSettings,
    paths: Annotated[list[str], Argument(help="Files, folders and URLs.")],
    prompt: Annotated[str, Option(help="What to ask of each file.")] = "",
    preset: Annotated[str, Option(help=presets.HELP)] = "",
    out: Annotated[Path | None, Option(help="A .jsonl or .csv file. A rerun adds what it lacks.")] = None,
    txt: Annotated[bool, Option("--txt", help="Write a .txt beside each file, instead of --out.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Answer every file again.")] = False,
    sampling: Annotated[Sampling, Option(help=SAMPLING_HELP, rich_help_panel="Media")] = "auto",
) -> int:
    """Ask one question of many files, with one model or several. Run it again to finish an interrupted run."""
    if bool(out) == txt:
        raise BadInput("Give --out answers.jsonl, --out answers.csv, or --txt for a caption beside each file.")
    if out:
        answering.check_out(out, "For a .txt beside each file, use --txt.")
    else:
        warn_of_other_models(settings.model)  # a file has room for only one caption
    prompt, settings = answering.with_preset(preset, prompt, settings)
    names = list(dict.fromkeys(files_to_ask_about(expand_wildcards(paths), out)))
    services = turn_services(settings)
    tasks = answering.tasks_for(settings.model if out else settings.model[:1], prompt, sampling, settings, services)
    questions = [Question(name, task) for name in names for task in tasks]
    columns = ["model"] if len(tasks) > 1 else []
    output = Table(out, tasks, overwrite=overwrite, columns=columns) if out else Captions(tasks[0], overwrite=overwrite)
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    try:
        due = output.missing(questions)
        refused = output.refused if isinstance(output, Captions) else []
        foreign = output.foreign if isinstance(output, Captions) else 0
        for name, why in refused:
            console.print(Text(f"{name}: {why}"))
        ended = answering.answer(due, lambda _, entry: output.add(entry), settings, services, console)
        if isinstance(output, Table):
            output.put_in_order(questions)
    except OSError as error:
        raise BadInput(f"{out or error.filename} cannot be written: {error.strerror}.") from error
    counts = {
        "answered": ended["answered"],
        "answered from only part of the file": ended["partial"],
        "cut off at the length limit (raise --max-tokens, and add --overwrite)": ended["cut off"],
        "failed": ended["failed"] + len(refused),
        "already done": len(questions) - len(due) - len(refused) - foreign,
        "left with the caption that they had (--overwrite replaces it)": foreign,
    }
    summary = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    models = f" and {len(tasks)} models" if len(tasks) > 1 else ""
    console.print(Text(f"{counted(len(names), 'file')}{models}: {summary}."))
    return 1 if ended["failed"] or refused else 0
