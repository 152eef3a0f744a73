"""Prompts for the jobs that come up every day."""

from collections.abc import Sequence
from dataclasses import dataclass

from messages.errors import BadInput
from prompts.schemas import check_schema


@dataclass(frozen=True, slots=True)
class Preset:
    name: str
    prompt: str
    json_schema: str = ""
    title: str = ""
    """Only the built-in ones have one."""


BUILT_IN = (
    Preset("describe", "Describe this in detail.", title="Describe"),
    Preset(
        "transcribe",
        "Transcribe all of the text exactly as it is written. Give only the text.",
        title="Transcribe text",
    ),
    Preset(
        "table",
        "Convert the table to Markdown. Keep every row and column, and give only the table.",
        title="Table to Markdown",
    ),
    Preset("alt-text", "Write alt text for this picture: one short sentence on what it shows.", title="Alt text"),
    Preset(
        "locate",
        "Locate each main object. Give the bounding boxes in JSON, as a list of "
        '{"bbox_2d": [x1, y1, x2, y2], "label": "name"}.',
        title="Locate objects",
    ),
    Preset("summarise", "Summarise this video. Say what happens, in order.", title="Summarise a video"),
)


def named(name: str, presets: Sequence[Preset]) -> Preset | None:
    wanted = name.strip().casefold().replace("summarize", "summarise")
    return next((one for one in presets if wanted and wanted in (one.name.casefold(), one.title.casefold())), None)


def checked(name: str, prompt: str, json_schema: str) -> Preset:
    name = " ".join(name.split())
    if not 0 < len(name) <= 60:
        raise BadInput("A preset's name needs from 1 to 60 characters.")
    if named(name, BUILT_IN):
        raise BadInput(f"{name} is a built-in preset. Choose another name.")
    if not 0 < len(prompt.strip()) <= 20_000:
        raise BadInput("A preset needs a prompt, of up to 20,000 characters.")
    check_schema(json_schema)
    return Preset(name, prompt.strip(), json_schema)
