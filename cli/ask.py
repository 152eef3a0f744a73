"""`peekchat ask`: runs one turn, and prints the reply."""

import json
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cli import presets
from cli.assembly import turn_services
from cli.flags import with_settings
from cli.one_model import warn_of_other_models
from cli.parts import ANY_HOST, SAMPLING_HELP, from_arguments, from_file, parse_crop, parse_times
from cli.terminal import Terminal
from media.stopping import reporting_to
from messages.errors import BadInput
from messages.events import Progress
from messages.parts import Message, Sampling, Text
from messages.reply import Reply
from messages.seen import Seen
from messages.steps import steps
from prompts.grounding import marks_as_json
from settings.server import ServerSettings
from turns.pipeline import Pipeline
from turns.request import TurnRequest
from turns.sources import Sources


def _view_option(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel="Media", **more)


@with_settings("Model", "Remote", "Reply", "Media", "Limits", "data_dir")
def ask(
    settings: ServerSettings,
    parts: Annotated[
        list[str] | None, Argument(help="Files, URLs and text, in order. - reads text from stdin.")
    ] = None,
    messages: Annotated[Path | None, Option(help="A JSON file of OpenAI-format messages, instead of parts.")] = None,
    preset: Annotated[str, Option(help=presets.HELP)] = "",
    as_json: Annotated[bool, Option("--json", help="Print one JSON object when the reply is done.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the prompt, without loading weights.")] = False,
    crop: Annotated[str | None, _view_option("A region: left,top,right,bottom as fractions.")] = None,
    pages: Annotated[str, _view_option("Pages of a document, such as 1-3,7.")] = "",
    begin: Annotated[float, Option("--start", help="Seconds into a video or sound.", rich_help_panel="Media")] = 0.0,
    end: Annotated[float | None, _view_option("Where to stop, in seconds.")] = None,
    fps: Annotated[float | None, _view_option("Frames a second, instead of --frames.")] = None,
    times: Annotated[str, _view_option("The very frames to show, such as 12.5,1:30.")] = "",
    sampling: Annotated[Sampling, _view_option(SAMPLING_HELP)] = "auto",
    soundtrack: Annotated[bool | None, _view_option("Use more of a video's sound, or none.")] = None,
) -> int:
    """Ask about files, and stream the reply to stdout."""
    prompt, settings = presets.apply(preset, settings) if preset else ("", settings)
    if bool(parts) == bool(messages):
        raise BadInput('Give files and text, such as photo.jpg "What is this?", or else --messages FILE.')
    view = replace(settings.view, crop=parse_crop(crop), pages=pages, start=begin, end=end)
    sampling = "even" if pages.strip() and sampling == "auto" else sampling  # no follow-up adds to chosen pages
    view = replace(view, fps=fps, times=parse_times(times), sampling=sampling, soundtrack=soundtrack)
    with tempfile.TemporaryDirectory() as scratch:
        sources = Sources(view, settings.limits, Path(scratch), ANY_HOST, Path())
        given = from_file(messages, sources) if messages else [from_arguments(parts or [], sources)]
        if prompt:
            given[-1] = _with_prompt(given[-1], prompt)
        request = TurnRequest.of_messages("", given, settings.default_reply.options, settings.default_reply.system)
        services = turn_services(settings)
        warn_of_other_models(settings.model)
        request = replace(request, model=services.catalogue.first)
        terminal = Terminal(request, streams=not as_json, default_reason=services.catalogue.default_reason)
        if dry_run:
            return _dry_run(services.pipeline, request, terminal)
        status = terminal.run(services.runner)
    if as_json and not status:
        print(json.dumps(_as_json(terminal.reply)))
    return status


def _with_prompt(message: Message, prompt: str) -> Message:
    """Adds a preset's prompt to the end of a message, as a paragraph of its own."""
    text = f"\n\n{prompt}" if message.text else prompt
    return replace(message, parts=(*message.parts, Text(text)))


def _dry_run(pipeline: Pipeline, request: TurnRequest, terminal: Terminal) -> int:
    """Prints the prompt, or with --json, all that the model would get."""
    try:
        with reporting_to(terminal.show):
            terminal.show(Progress("Preparing"))
            request = pipeline.with_tools(request)
            backend, fitted = pipeline.prepare(request, terminal.show)
    finally:
        terminal.clear()
    rendered = backend.render(fitted.messages, request.options)
    seen = [_seen_as_json(one) for message in fitted.messages for one in backend.planner.seen(message)]
    found = {"model": request.model, **asdict(rendered), "seen": seen}
    print(rendered.prompt if terminal.streams else json.dumps(found))
    return 0


def _seen_as_json(seen: Seen) -> dict[str, Any]:
    """Returns what the model got of one file, without the fields that only the page uses."""
    return {name: value for name, value in asdict(seen).items() if name not in ("attachment", "accompanied")}


def _as_json(reply: Reply) -> dict[str, Any]:
    """Returns the object that --json prints."""
    return {
        "model": reply.model,
        "text": reply.text,
        "reasoning": reply.reasoning,
        "finish_reason": reply.status,
        "usage": reply.usage.as_openai,
        "timings": asdict(reply.timings),
        "seen": [_seen_as_json(seen) for seen in reply.seen],
        "marks": marks_as_json(reply.marks),
        "notices": reply.notices,
        "steps": [step.caption for step in steps(reply.parts)],
    }
