"""The routes that take whole conversations out and in: exports, imports, and the pages behind published links."""

import html
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import IO
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from batch.review import BatchReview
from chat.branches import Branches
from chat.exports import markdown, training
from chat.exports.archive import Archives
from chat.exports.omissions import Omissions
from chat.exports.selection import branches_of
from chat.playback import Playback
from chat.publishing import Publishing
from chat.uploads import Uploads
from messages.conversation import Conversation, Node
from messages.errors import BadInput, NotFound
from messages.units import counted
from settings.server import ServerSettings
from turns.workers import Workers
from ui import documents
from ui.calls.call import TABS_ARE_OFF
from ui.downloads import UNLISTED, Download
from ui.language import current_language, gettext, in_this_language, translate_all, translate_message
from ui.refusals import explained
from ui.rendering import ROOT
from web.bodies import save_body
from web.disconnects import while_connected
from web.visitors import owner_of

_ENDINGS = {
    "archive": ".peekchat.zip",
    "html": ".html",
    "markdown": ".md",
    "openai": ".openai.jsonl",
    "ovis": ".ovis.zip",
}
_TRAINING = {"openai": training.write_openai, "ovis": training.write_ovis}
_MAX_HEADER = 2500

_Writer = Callable[[str, IO[bytes], Omissions], str]
"""Writes an export in a format, and returns the title to name the file by."""


@dataclass(frozen=True, slots=True)
class DocumentRoutes:
    """Runs exports and imports through `Workers`, and ends them if the page hangs up."""

    _settings: ServerSettings
    _workers: Workers
    _branches: Branches
    _archives: Archives
    _publishing: Publishing
    _uploads: Uploads
    _playback: Playback
    _review: BatchReview

    @property
    def routes(self) -> list[Route]:
        return [
            Route(f"/{ROOT}/export", explained(self._settings, self.export)),
            Route(f"/{ROOT}/batch-export", explained(self._settings, self.export_approved)),
            Route(f"/{ROOT}/import", explained(self._settings, self.import_archive), methods=["POST"]),
            Route("/shared/{token}", self.shared),
        ]

    async def export(self, request: Request) -> Response:
        """Sends one conversation, or all."""
        owner, query = owner_of(request.scope), request.query_params
        write = partial(self._write, owner, query.get("conversation", ""), query.get("through", ""))
        return await self._download(request, list(_ENDINGS), write)

    async def export_approved(self, request: Request) -> Response:
        """Sends the Batch tab's approved and corrected rows as training data."""
        if self._settings.chat_only:
            raise NotFound(TABS_ARE_OFF)
        return await self._download(request, list(_TRAINING), partial(self._write_approved, owner_of(request.scope)))

    async def _download(self, request: Request, formats: list[str], write: _Writer) -> Response:
        """Sends a file in the format that is asked for. It is written whole first, so a failure is an error."""
        owner, format, omissions = owner_of(request.scope), request.query_params.get("format", ""), Omissions()
        if format not in formats:
            raise BadInput(f"Export as one of {', '.join(formats)}.")
        with ExitStack() as stack:
            path = stack.enter_context(self._uploads.scratch())
            with path.open("wb") as out:
                work = in_this_language(partial(write, format, out, omissions))
                title = await while_connected(request, self._workers.run_async("export", owner, work))
            name = (re.sub(r"\W+", " ", title).strip()[:60] or "conversation") + _ENDINGS[format]
            download = Download(path, name, stack.pop_all())
        download.headers["x-left-out"] = _header_of(omissions)
        return download

    def _write_approved(self, owner: str, format: str, out: IO[bytes], omissions: Omissions) -> str:
        branches = (
            (Conversation(f"row-{row.number}", owner, row.name), [Node(question), Node(reply)])
            for row, (question, reply) in self._review.lessons(owner)
        )
        _TRAINING[format](branches, out, omissions, lambda node: node.reply.shown if node.reply else None)
        return "approved"

    def _write(self, owner: str, id: str, leaf: str, format: str, out: IO[bytes], omissions: Omissions) -> str:
        """Writes one conversation, or with no `id` all of the owner's. Returns the title to name the file by."""
        title = self._branches.conversation(owner, id).title if id else "conversations"
        ids = [id] if id else self._branches.ids(owner)
        if not ids:
            raise BadInput("There are no conversations to export.")
        if leaf:
            self._branches.node(owner, id, leaf)  # raises if it is not there
        branches = branches_of(self._branches, owner, ids, omissions, leaf)
        match format:
            case "archive":
                self._archives.write(owner, ids, out, omissions, with_presets=not id)
            case "html":
                playable = partial(self._playback.playable, owner)
                documents.write_html(title if id else gettext("Conversations"), playable, branches, out, omissions)
            case "markdown":
                markdown.write(branches, out, omissions)
            case _:
                _TRAINING[format](branches, out, omissions, self._branches.shown)
        return title

    async def import_archive(self, request: Request) -> Response:
        owner = owner_of(request.scope)
        with self._uploads.scratch() as path:
            with self._archives.receiving(owner) as check_size:
                await save_body(request, path, check_size)
            read = partial(self._archives.read, owner, path)
            imported = await while_connected(request, self._workers.run_async("import", owner, read))
        overruled = {"with_other_system": imported.with_other_system} if imported.with_other_system else {}
        return JSONResponse({"added": imported.added, "already_here": imported.already_here, **overruled})

    def shared(self, request: Request) -> Response:
        token, headers = request.path_params["token"], UNLISTED | {"content-security-policy": documents.POLICY}
        try:
            return HTMLResponse(documents.published(token, self._publishing.read(token)), 200, headers)
        except NotFound as error:
            opening = f'<!doctype html><html lang="{current_language()}"><title>peekchat</title><p>'
            return HTMLResponse(opening + html.escape(translate_message(str(error))), 404, headers)


def _header_of(omissions: Omissions) -> str:
    """Returns the first lines on what is left out, and a count of the rest, as the value of a header.

    A proxy may refuse a response whose headers are over 4 KB.
    """
    lines, shown = translate_all(omissions.lines), list[str]()
    for line in lines:
        while len(quote(line, " ")) > _MAX_HEADER:
            line = line[: len(line) * 3 // 4] + "…"
        if len(quote("\n".join([*shown, line]), " ")) > _MAX_HEADER:
            break
        shown.append(line)
    if rest := len(lines) - len(shown):
        amount = counted(rest, "more conversation")
        shown.append(translate_message(f"Something is also left out of {amount}. Export one to see what."))
    return quote("\n".join(shown), " ")
