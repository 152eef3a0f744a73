"""The examples of the welcome page, and the routes that serve the operator's own."""

from collections.abc import Sequence
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from chat.demo import Demo
from chat.examples import Example
from media.names import tidy_name
from messages.errors import NotFound
from settings.server import ServerSettings
from ui.language import gettext, speaking
from ui.language.choice import ENGLISH
from ui.language.marked import PLACEHOLDER
from ui.refusals import explained
from ui.rendering import ROOT

_HEADERS = {"x-content-type-options": "nosniff", "cache-control": "private, no-cache"}

Part = dict[str, str]
"""Either `text`, or a `file`'s name with the address that the page fetches it `from`."""


@dataclass(frozen=True, slots=True)
class Card:
    """An example's button."""

    title: str
    picture: str
    parts: list[Part]
    prompt: str = ""
    """What is shown of the prompt."""
    in_english: list[Part] | None = None
    """What a model that knows only English gets in place of `parts`."""


def _parts(prompt: str, files: Sequence[str]) -> list[Part]:
    """Returns a built-in example's message. Its files take the places of the prompt's placeholders, or else lead."""
    described = [{"file": name, "from": f"static/examples/{name}"} for name in files]
    texts = PLACEHOLDER.split(prompt)[::2]
    if len(texts) == 1:
        return [*described, {"text": prompt}]
    parts = [{"text": texts[0]}]
    for file, text in zip(described, texts[1:], strict=True):
        parts += [file, {"text": text}]
    return [part for part in parts if part.get("text") != ""]


def _built_in() -> list[tuple[str, str, list[Part]]]:
    """Returns the title, the picture and the message of each of peekchat's own examples."""
    animal = _parts(gettext("What animal is this, and what colour are its eyes?"), ["cat.jpg"])
    receipt = _parts(gettext("What is the total on this receipt?"), ["receipt.png"])
    photos = _parts(gettext("Which shows a drink, {first} or {second}?"), ["coffee.jpg", "rocket.jpg"])
    video = _parts(gettext("Describe this video in one sentence."), ["launch-pad.mp4"])
    return [
        (gettext("Name an animal"), "cat.jpg", animal),
        (gettext("Read a receipt"), "receipt.png", receipt),
        (gettext("Compare photos"), "coffee.jpg", photos),
        (gettext("Describe a video"), "rocket.jpg", video),
    ]


def cards(demo: Demo) -> list[Card]:
    """Returns the operator's examples, or else peekchat's own in the language in force."""
    if demo.examples is not None:
        return list(map(_card, demo.examples))
    with speaking(ENGLISH):
        in_english = [parts for _, _, parts in _built_in()]
    return [
        Card(title, f"{ROOT}/static/examples/{picture}", parts, in_english=english)
        for (title, picture, parts), english in zip(_built_in(), in_english, strict=True)
    ]


def _card(example: Example) -> Card:
    parts = [{"file": tidy_name(file.name), "from": f"examples/{file.sha256}"} for file in example.files]
    if example.prompt:
        parts.append({"text": example.prompt})
    picture = f"{ROOT}/examples/{example.files[0].sha256}/preview" if example.thumbnail else ""
    return Card(example.title, picture, parts, example.prompt)


def routes(settings: ServerSettings, demo: Demo) -> list[Route]:
    """Returns the routes of the examples' files and thumbnails. They go by hash, so a request names no path."""
    examples = demo.examples or ()
    files = {file.sha256: file for example in examples for file in example.files}
    thumbnails = {example.files[0].sha256: example.thumbnail for example in examples if example.thumbnail}

    async def file(request: Request) -> Response:
        found = files.get(request.path_params["hash"])
        if not found or not found.path.is_file():
            raise NotFound("That example is no longer here. Reload the page.")
        return FileResponse(found.path, headers=_HEADERS, media_type="application/octet-stream")

    async def thumbnail(request: Request) -> Response:
        if request.path_params["hash"] not in thumbnails:
            raise NotFound("That example has no picture.")
        return Response(thumbnails[request.path_params["hash"]], headers=_HEADERS, media_type="image/jpeg")

    return [
        Route(f"/{ROOT}/examples/{{hash}}", explained(settings, file)),
        Route(f"/{ROOT}/examples/{{hash}}/preview", explained(settings, thumbnail)),
    ]
