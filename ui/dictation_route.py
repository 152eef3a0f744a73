"""The route that takes a recording from the page's microphone, and answers with its words."""

from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from chat.dictation import Dictation
from settings.server import ServerSettings
from turns.workers import Workers
from ui.refusals import explained
from ui.rendering import ROOT
from web.bodies import save_body
from web.disconnects import while_connected
from web.visitors import owner_of


def route(settings: ServerSettings, workers: Workers, dictation: Dictation) -> Route:
    async def transcribe(request: Request) -> Response:
        owner = owner_of(request.scope)
        with dictation.scratch() as path:
            await save_body(request, path, dictation.check_size)
            work = workers.run_async("transcript", owner, partial(dictation.words_in, path))
            return JSONResponse({"text": await while_connected(request, work)})

    return Route(f"/{ROOT}/dictation", explained(settings, transcribe), methods=["POST"])
