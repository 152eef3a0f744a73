"""Tells visitors apart by a cookie, and sets the page's content policy."""

import hashlib
import secrets
from collections.abc import Mapping

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from messages.errors import BadInput

COOKIE = "peekchat_visitor"
_LIFETIME = 400 * 24 * 3600
"""The longest that browsers allow. Each visit renews it."""
# Whatever a model writes, the page loads nothing from elsewhere.
_POLICY = "img-src 'self' data: blob:; media-src 'self' blob:; font-src 'self' data:; object-src 'none'"


def _token(cookies: Mapping[str, str]) -> str | None:
    token = cookies.get(COOKIE, "")
    return token if len(token) == 48 and token.isascii() and token.isalnum() else None


def owner_of(cookies: Mapping[str, str]) -> str:
    """The store holds a hash, so a copy of the database opens nobody's conversations in a browser."""
    token = _token(cookies)
    if token is None:
        raise BadInput("peekchat needs its cookie to keep your conversation. Allow cookies, and reload the page.")
    return "visitor:" + hashlib.sha256(token.encode()).hexdigest()


class Visitors:
    """Plain ASGI, as Starlette's own middleware base would buffer streams."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                request, headers = HTTPConnection(scope), MutableHeaders(scope=message)
                secure = request.headers.get("x-forwarded-proto", request.url.scheme) == "https"
                # Only a partitioned cookie comes back from inside another site's frame, as on a Space.
                site = "SameSite=None; Secure; Partitioned" if secure else "SameSite=Lax"
                token = _token(request.cookies) or secrets.token_hex(24)
                headers.append("set-cookie", f"{COOKIE}={token}; Path=/; HttpOnly; Max-Age={_LIFETIME}; {site}")
                headers["content-security-policy"] = _POLICY
            await send(message)

        is_page = scope["type"] == "http" and scope["path"].removeprefix(scope.get("root_path", "")) in ("", "/")
        await self._app(scope, receive, with_cookie if is_page else send)
