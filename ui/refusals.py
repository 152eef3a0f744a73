"""Turns what one of the page's routes raises into the JSON that its scripts show: `{"error": "..."}`."""

import logging
from collections.abc import Awaitable, Callable

from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from messages.errors import Busy, NoCookie, PeekError, first_line
from settings.server import ServerSettings
from turns.redaction import redact
from ui.language import translate_message
from web.errors import STATUS
from web.visitors import known_owner

log = logging.getLogger(__name__)

Endpoint = Callable[[Request], Awaitable[Response]]


def explained(settings: ServerSettings, endpoint: Endpoint) -> Endpoint:
    """Wraps an endpoint, so that every failure has a status and a sentence for the user."""

    async def guarded(request: Request) -> Response:
        def refusal(text: str, status: int, **more: object) -> JSONResponse:
            told = translate_message(redact(text, settings, known_owner(request.scope)))
            return JSONResponse({"error": told, **more}, status, {"cache-control": "no-store"})

        try:
            return await endpoint(request)
        except Busy as error:
            return refusal(str(error), STATUS[error.cause], retryAfter=error.seconds)
        except NoCookie as error:
            return refusal(str(error), STATUS[error.cause], needsCookie=True)
        except PeekError as error:
            return refusal(str(error), STATUS[error.cause])
        except ValidationError as error:
            problem = error.errors()[0]
            return refusal(": ".join([*map(str, problem["loc"][:1]), problem["msg"]]) + ".", STATUS["input"])
        except ClientDisconnect:
            return refusal("The request was cut short.", STATUS["input"])
        except Exception as error:
            log.exception("A request from the page failed")
            return refusal(f"That did not work: {first_line(error)}", STATUS["failure"])

    return guarded
