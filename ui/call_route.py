"""The route that the page's scripts call.

It is not a Gradio event: those tell a script nothing when they fail, and are dropped for a while after the connection
has been lost, so a send could neither be confirmed nor tried again.
"""

import logging
from collections.abc import Callable, Mapping

from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from chat.service import Chat
from messages.errors import BadInput, PeekError, first_line
from ui.calls import CALLS
from ui.calls.call import Arguments, Call
from ui.rendering import ROOT

log = logging.getLogger(__name__)

OwnerOf = Callable[[Mapping[str, str]], str]

_MOST_BYTES = 4_000_000


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_BYTES:
            raise BadInput("The message is over 4 MB of text. Attach it as a file instead.")
    return bytes(body)


def route(chat: Chat, owner_of: OwnerOf) -> Route:
    async def answer(request: Request) -> JSONResponse:
        handler = CALLS.get(request.path_params["name"])
        if handler is None:
            return JSONResponse({"error": "The page is older than the server. Reload it."}, 404)
        try:
            call = Call(chat, owner_of(request.cookies), Arguments.model_validate_json(await _body(request)))
            return JSONResponse({"result": await run_in_threadpool(handler, call)})
        except PeekError as error:
            return JSONResponse({"error": str(error)}, 400)
        except ValidationError as error:
            problem = error.errors()[0]
            return JSONResponse({"error": ": ".join([*map(str, problem["loc"][:1]), problem["msg"]]) + "."}, 400)
        except Exception as error:  # the page shows the cause, and keeps the draft
            log.exception("A call from the page failed")
            return JSONResponse({"error": f"That did not work: {first_line(error)}"}, 500)

    return Route(f"/{ROOT}/call/{{name}}", answer, methods=["POST"])
