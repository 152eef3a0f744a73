"""A call is a POST route with a JSON body of its own type. It answers `{"result": ...}` or `{"error": "..."}`.

Calls are not Gradio events: those tell a script nothing when they fail, and are dropped for a while after the
connection has been lost, so a send could neither be confirmed nor tried again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import anyio
from pydantic import BaseModel, ConfigDict
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from messages.errors import NotFound
from settings.server import ServerSettings
from turns.workers import Kind, Workers
from ui.language import in_this_language
from ui.refusals import explained
from ui.rendering import ROOT
from web.bodies import read_body
from web.disconnects import while_connected
from web.visitors import owner_of

TABS_ARE_OFF = "Batch and Live are turned off on this server."
_MAX_BYTES = 4_000_000
_TOO_LARGE = "The message is over 4 MB of text. Attach it as a file instead."


class Body(BaseModel):
    """The base of every call's body. The page sends its conversation and settings with all, so extras are ignored."""

    model_config = ConfigDict(allow_inf_nan=False, frozen=True)


class InConversation(Body):
    conversation: str


B = TypeVar("B", bound=Body)


@dataclass(frozen=True, slots=True)
class Call(Generic[B]):
    """A call's name, the type of its body, and its handler, which gets the visitor and the body."""

    name: str
    body: type[B]
    handler: Callable[[str, B], object]
    slow: Kind | None = None
    """The kind of worker that runs a slow handler. It is stopped if the page hangs up."""


def shut(call: Call[Any], reason: str) -> Call[Body]:
    """Returns a call of the same name that only refuses, whatever its body holds."""

    def refuse(owner: str, body: Body) -> None:
        raise NotFound(reason)

    return Call(call.name, Body, refuse)


def routes(settings: ServerSettings, workers: Workers, calls: Sequence[Call[Any]]) -> list[Route]:
    """Returns a route for each call, and one that answers any other name."""

    async def answer(call: Call[Any], request: Request) -> Response:
        owner = owner_of(request.scope)
        body = call.body.model_validate_json(await read_body(request, _MAX_BYTES, _TOO_LARGE))
        work = in_this_language(partial(call.handler, owner, body))
        if call.slow:
            result = await while_connected(request, workers.run_async(call.slow, owner, work))
        else:
            result = await anyio.to_thread.run_sync(work)
        return JSONResponse({"result": result})

    async def unknown(request: Request) -> Response:
        raise NotFound("The page is older than the server. Reload it.")

    endpoints = {call.name: partial(answer, call) for call in calls} | {"{name}": unknown}
    return [
        Route(f"/{ROOT}/call/{name}", explained(settings, endpoint), methods=["POST"])
        for name, endpoint in endpoints.items()
    ]
