"""Conversations as a page to read, with no scripts: exported with their files inside, or behind a published link."""

import base64
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import IO
from urllib.parse import urlencode

from chat.branches import Branch
from chat.exports.omissions import Omissions, missing_note
from chat.exports.wording import choice_of, note_system_prompt, remarks_on
from chat.playback import Playable
from media import playback
from media.stopping import check_stop
from media.views import page_numbers
from messages.conversation import Conversation
from messages.errors import BadInput, PeekError
from messages.parts import Attachment, Media
from messages.units import byte_size
from ui.language import gettext, translate_all
from ui.rendering import generate

POLICY = "default-src 'none'; img-src 'self' data:; media-src 'self' data:; style-src 'unsafe-inline'; base-uri 'none'"
_SIDE = 1600
_MAX_EMBEDDED_BYTES = 100_000_000
_MAX_PAGES = 8
"""How many of a document's chosen pages are pictured. The file itself has them all."""


@dataclass(slots=True)
class _Figure:
    """One file as the page shows it. The addresses are of what is there to show."""

    part: Media
    pictures: list[str] = field(default_factory=list)
    recording: str = ""
    original: str = ""
    lack: str = ""
    """A few words on what is not there."""

    @property
    def remarks(self) -> str:
        uncropped = "but it plays uncropped" if self.recording and self.part.view.crop else ""
        remarks = [*choice_of(self.part).split(", "), uncropped, self.lack]
        return gettext(", ").join(translate_all(filter(None, remarks)))

    @property
    def range(self) -> str:
        """The fragment that has a player keep to the chosen time."""
        start, end = self.part.span
        return "" if (start, end) == (0, self.part.attachment.duration) else f"#t={start:g},{end:g}"


def _moments(part: Media) -> list[tuple[int, float]]:
    """Returns the page and the time of each picture that stands for a part."""
    file = part.attachment
    if file.kind == "document":
        return [(page, 0) for page in (page_numbers(part)[:_MAX_PAGES] if part.view.pages.strip() else [1])]
    start, end = part.span
    return [(1, start or min(1.0, end / 2))] if file.width else []


def write_html(
    title: str,
    playable: Callable[[Attachment], Playable],
    branches: Iterable[Branch],
    out: IO[bytes],
    omissions: Omissions,
) -> None:
    """Writes one page that holds these conversations, with their files as `data:` URLs."""

    def with_notes() -> Iterator[Branch]:
        for branch in branches:
            note_system_prompt(branch, omissions)
            yield branch

    figure = partial(_embedded, playable, omissions)
    out.writelines(piece.encode(errors="replace") for piece in _page(title, with_notes(), figure, omissions, ""))


def _embedded(
    playable: Callable[[Attachment], Playable], omissions: Omissions, conversation: Conversation, part: Media
) -> _Figure:
    """Returns a figure that holds its file, or as much of it as can be read and is small enough for a browser."""
    file, figure = part.attachment, _Figure(part)
    if not file.path.exists():
        omissions.add(conversation, missing_note(file))
        return _Figure(part, lack="missing")
    try:
        for page, time in _moments(part):
            check_stop()
            picture = playback.preview(file, _SIDE, page=page, time=time, crop=part.view.crop)
            figure.pictures.append(_data_url(picture, "image/jpeg"))
        if file.kind != "image" and file.path.stat().st_size > _MAX_EMBEDDED_BYTES:
            raise BadInput(f"It is over {byte_size(_MAX_EMBEDDED_BYTES)}.")
        if file.kind in ("video", "audio"):
            source = playable(file)
            figure.recording = _data_url(source.path.read_bytes(), source.media_type)
        elif file.kind != "image":
            figure.original = _data_url(file.path.read_bytes(), "application/octet-stream")
    except (PeekError, FileNotFoundError) as error:
        cause = str(error) if isinstance(error, PeekError) else "It has just been deleted."
        omissions.add(conversation, f"{file.name} is left out. {cause}")
        figure.lack = "not included"
    return figure


def published(token: str, branch: Branch) -> str:
    """Returns the page behind a published link. Its files are served under the link."""
    return "".join(_page(branch[0].title, [branch], lambda _, part: _served(token, part), Omissions(), token))


def _served(token: str, part: Media) -> _Figure:
    file = part.attachment
    if not file.path.exists():
        return _Figure(part, lack="missing")
    address = f"{token}/{file.id}"
    crop = {"crop": ",".join(map(str, part.view.crop))} if part.view.crop else {}
    queries = (urlencode({"side": _SIDE, "page": page, "time": time, **crop}) for page, time in _moments(part))
    return _Figure(
        part,
        pictures=[f"{address}/preview?{query}" for query in queries],
        recording=f"{address}/play" if file.kind in ("video", "audio") else "",
        original=f"{address}/download" if file.kind in ("document", "text") else "",
    )


def _page(
    title: str,
    branches: Iterable[Branch],
    figure: Callable[[Conversation, Media], _Figure],
    omissions: Omissions,
    token: str,
) -> Iterator[str]:
    fixed = {"policy": POLICY, "remarks_on": remarks_on}
    return generate(
        "document", title=title, branches=branches, figure=figure, omissions=omissions, token=token, **fixed
    )


def _data_url(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
