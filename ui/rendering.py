"""The page's templates. They escape everything, as Gradio's HTML component escapes nothing."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2

from chat.preview import shot_key
from media.views import page_numbers
from messages import units
from messages.parts import Media, Region
from messages.seen import Mark, Seen, Shot
from messages.steps import steps
from prompts.containment import fenced
from prompts.grounding import marks_as_json
from prompts.schemas import nesting_depth
from ui import markdown, reasons
from ui.language import current_language, marked, translate_message
from ui.language.choice import language_names

ROOT = "gradio_api/peekchat"
_MAX_INDENTED_DEPTH = 40
_MAX_STEP_PICTURES = 8


def media_url(attachment: str, form: str, **query: object) -> str:
    return f"{ROOT}/media/{attachment}/{form}" + (f"?{urlencode(query)}" if query else "")


def _pixels_url(model: str, seen: Seen, shot: Shot) -> str:
    query: dict[str, object] = {"model": model, "view": json.dumps(asdict(seen.view)), "shot": shot_key(shot)}
    if seen.accompanied:
        query["accompanied"] = 1
    if pick := reasons.pick_for(seen, shot):
        query["pick"] = json.dumps(asdict(replace(pick, words=())))
    return media_url(seen.attachment, "pixels", **query)


def _placed(region: Region) -> str:
    left, top, right, bottom = region
    return f"left:{left:.2%};top:{top:.2%};width:{right - left:.2%};height:{bottom - top:.2%}"


def _mark_region(mark: Mark) -> Region:
    left, top, right, bottom = (mark.pixels * 2)[:4]
    return left / mark.size[0], top / mark.size[1], right / mark.size[0], bottom / mark.size[1]


def _first_page(part: Media, seen: Seen | None) -> int:
    """Returns the page that stands for a file: the first that a model gets. An Office page may give it no picture."""
    if part.attachment.kind != "document":
        return 1
    return seen.picks[0].page if seen and seen.picks else page_numbers(part)[0]


def _step_pictures(part: Media) -> list[tuple[str, dict[str, object]]]:
    """Returns the name of each crop, page or frame that a look gave, and the query that previews it."""
    file, view = part.attachment, part.view
    crop: dict[str, object] = {"crop": ",".join(map(str, view.crop))} if view.crop else {}
    if file.kind == "video":
        return [(units.clock(time, tenths=True), crop | {"time": time}) for time in view.times[:_MAX_STEP_PICTURES]]
    if file.kind == "document":
        return [
            (reasons.page_name(file.unit, page), crop | {"page": page})
            for page in page_numbers(part)[:_MAX_STEP_PICTURES]
        ]
    return [(file.name, crop)] if file.width else []


def _part_json(part: Media) -> str:
    return json.dumps({"file": part.attachment.public, "view": asdict(part.view)})


def _as_json_block(text: str) -> str:
    """Returns a reply to a schema as a code block. It is indented, unless it is not whole or is absurdly deep."""
    if nesting_depth(text) <= _MAX_INDENTED_DEPTH:
        with suppress(ValueError, RecursionError):
            indented = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
            text = indented.encode(errors="backslashreplace").decode()  # half a character stays an escape
    return fenced(text, "json") if text else ""


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "ROOT": ROOT,
    "_": marked.html_gettext,
    "ngettext": marked.html_ngettext,
    "current_language": current_language,
    "language_names": language_names,
    "media_url": media_url,
    "pixels_url": _pixels_url,
    "reasons": reasons,
    "steps": steps,
}
_templates.filters |= {
    "translated": translate_message,
    "number": marked.number,
    "markdown": markdown.render,
    "prose": markdown.render_prose,
    "as_json_block": _as_json_block,
    "from_json": json.loads,
    "byte_size": marked.byte_size,
    "clock": units.clock,
    "counted": units.counted,
    "short_name": units.short_name,
    "placed": _placed,
    "mark_region": _mark_region,
    "first_page": _first_page,
    "step_pictures": _step_pictures,
    "part_json": _part_json,
    "marks_json": lambda marks: json.dumps(marks_as_json(marks), indent=1, ensure_ascii=False),
}


def generate(template: str, **values: Any) -> Iterator[str]:
    return _templates.get_template(f"{template}.html").generate(**values)


def render(template: str, **values: Any) -> str:
    return _templates.get_template(f"{template}.html").render(**values)
