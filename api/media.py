"""Uploads, and a visitor's own files back in forms that a browser shows, but never as a page."""

import io
import math
from collections.abc import Awaitable, Callable

import anyio
from pydantic import TypeAdapter
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from api.visitors import owner_of
from chat import foresight
from chat.library import tidy_name
from chat.service import Chat
from media import playback
from messages.errors import BadInput, NotFound, PeekError
from messages.parts import Attachment, Media, View

PREFIX = "/gradio_api/peekchat/media"
_HEADERS = {"cache-control": "private, max-age=86400", "x-content-type-options": "nosniff"}
_VIEW = TypeAdapter(View)

Handler = Callable[[Request], Awaitable[Response]]


def _explained(handler: Handler) -> Handler:
    async def guarded(request: Request) -> Response:
        try:
            return await handler(request)
        except PeekError as error:
            status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, BadInput) else 500
            return JSONResponse({"error": str(error)}, status)
        except ClientDisconnect:
            return Response(status_code=400)

    return guarded


def _number(request: Request, name: str, default: float, least: float, most: float) -> float:
    try:
        value = float(request.query_params.get(name, default))
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        raise BadInput(f"{name} must be a number from {least:g} to {most:g}.")
    return value


def routes(chat: Chat) -> list[Route]:
    library = chat.library

    async def upload(request: Request) -> Response:
        owner, name = owner_of(request.cookies), tidy_name(request.query_params.get("name", ""))
        if (declared := request.headers.get("content-length", "")).isdecimal():
            library.limits.check_bytes(name, int(declared))
        with library.scratch() as path:
            size = 0
            async with await anyio.open_file(path, "wb") as out:
                async for chunk in request.stream():
                    library.limits.check_bytes(name, size := size + len(chunk))
                    await out.write(chunk)
            file = await run_in_threadpool(library.add, owner, path, name)
        return JSONResponse(file.public)

    def of_file(respond: Callable[[Request, Attachment], Response]) -> Handler:
        def owned(request: Request) -> Response:
            return respond(request, library.get(owner_of(request.cookies), request.path_params["id"]))

        return _explained(lambda request: run_in_threadpool(owned, request))

    def preview(request: Request, file: Attachment) -> Response:
        side = int(_number(request, "side", 512, 32, 4096))
        page = int(_number(request, "page", 1, 1, max(file.pages, 1)))
        time = _number(request, "time", min(1.0, file.duration / 2), 0, file.duration)
        return Response(playback.preview(file, side, page=page, time=time), headers=_HEADERS, media_type="image/jpeg")

    def play(request: Request, file: Attachment) -> Response:
        path, mime = library.playable(file)
        return FileResponse(path, headers=_HEADERS, media_type=mime)

    def download(request: Request, file: Attachment) -> Response:
        return FileResponse(file.path, headers=_HEADERS, media_type="application/octet-stream", filename=file.name)

    def pixels(request: Request, file: Attachment) -> Response:
        query, png = request.query_params, io.BytesIO()
        try:
            part = Media(file, _VIEW.validate_json(query.get("view", "{}")))
        except ValueError as error:
            raise BadInput("view must be the JSON of a view.") from error
        backend = chat.models.open(chat.models.resolve(query.get("model")))
        picture = foresight.pixels(backend, part, query.get("shot", ""), accompanied="accompanied" in query)
        picture.save(png, "PNG", compress_level=1)
        return Response(png.getvalue(), headers=_HEADERS, media_type="image/png")

    return [
        Route(PREFIX, _explained(upload), methods=["POST"]),
        *(Route(f"{PREFIX}/{{id}}/{one.__name__}", of_file(one)) for one in (preview, play, download, pixels)),
    ]
