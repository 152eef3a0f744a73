"""Says whose each request is: a user who has logged in, the machine's user, or a browser with a cookie."""

import hashlib
import hmac
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from messages.errors import NoCookie
from messages.owners import GUEST, MACHINE_USER, VISITOR
from settings.server import ServerSettings
from turns.presence import Presence
from web.accounts import check_account
from web.cookies import Cookies
from web.keys import needs_key
from web.login import Form, Login

COOKIE = "peekchat_visitor"
_OWNER, _BY_ADDRESS = "peekchat.owner", "peekchat.owner_by_address"
_GETS_COOKIE = ("/", "/config")
"""The first request of a browser, and that of `gradio_client`."""
# Whatever a model writes, the page loads nothing from elsewhere.
_POLICY = "img-src 'self' data: blob:; media-src 'self' blob:; font-src 'self' data:; object-src 'none'"
_NO_LOGIN = ("/healthz", "/gradio_api/startup-events")
"""Routes for programs that need neither a login nor the API key. Gradio calls the last itself as it starts."""


def owner_of(scope: Scope) -> str:
    """Returns the owner that `Visitors` found for a request. Raises if it has none, or if its page has another."""
    if not scope.get(_OWNER):
        raise NoCookie("peekchat needs its cookie to keep your conversation. Allow cookies, and reload the page.")
    check_account(Request(scope), scope[_OWNER])
    return str(scope[_OWNER])


def caller_of(scope: Scope) -> str:
    """Returns whose a call of `/ask` is. Where there is no login, clients that keep no cookie go by their address."""
    return str(scope[_BY_ADDRESS]) if _BY_ADDRESS in scope else owner_of(scope)


def known_owner(scope: Scope) -> str | None:
    """Returns the owner that `Visitors` found for a request, if it found one."""
    return str(scope[_OWNER]) if scope.get(_OWNER) else None


def _token(request: Request) -> str | None:
    """Returns the token in the visitor's cookie, if it has the form of one of ours."""
    token = request.cookies.get(COOKIE, "")
    return token if len(token) == 48 and token.isascii() and token.isalnum() else None


class Visitors:
    """Middleware that finds each request's owner, asks for a login if there is one, and gives the page its cookie.

    It is plain ASGI, as Starlette's own middleware base would buffer streams.
    """

    def __init__(
        self, app: ASGIApp, settings: ServerSettings, cookies: Cookies, presence: Presence, form: Form
    ) -> None:
        self._app, self._settings, self._cookies, self._presence = app, settings, cookies, presence
        self._login = Login(settings.auth_file, settings, cookies, form) if settings.auth_file else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Notes the request's owner for `owner_of`, or asks for a login. The page itself gets the visitor's cookie."""
        if scope["type"] != "http" or scope["path"] in _NO_LOGIN or needs_key(scope["path"]):
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        if self._login:
            owner = self._login.user(request)
            response = await self._login.intercept(request, owner)
        else:
            owner = self._browser(request)
            response = self._claim(request)
            if not owner:
                scope[_BY_ADDRESS] = self._anonymous(f"address {request.client.host if request.client else ''}")
        scope[_OWNER] = owner
        if response:
            return await response(scope, receive, send)

        async def with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                token = _token(request) or secrets.token_hex(24)
                headers.append("set-cookie", self._cookies.header(request, COOKIE, token))
                headers["content-security-policy"] = _POLICY
                headers["cache-control"] = "no-store"  # a shared cache would hand one cookie to everyone
            await send(message)

        with self._presence.visiting(owner or scope[_BY_ADDRESS]):
            return await self._app(scope, receive, with_cookie if scope["path"] in _GETS_COOKIE else send)

    def _browser(self, request: Request) -> str | None:
        """Returns the owner that a browser's cookies stand for, on a server with no login.

        The owner is a hash of the token, so a copy of the database opens nobody's conversations in a browser.
        """
        if self._is_machine_key(request.cookies.get(self._cookies.machine_cookie, "")):
            return MACHINE_USER
        token = _token(request)
        return self._anonymous(token) if token else None

    def _anonymous(self, identity: str) -> str:
        kind = VISITOR if self._settings.is_private else GUEST
        return kind + hashlib.sha256(identity.encode()).hexdigest()

    def _is_machine_key(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), self._cookies.machine_key.encode())

    def _claim(self, request: Request) -> Response | None:
        """Answers the link printed in the terminal, which makes this browser the machine's user. None for others.

        It redirects, to take the key out of the address bar.
        """
        if request.scope["path"] != "/" or not self._is_machine_key(request.query_params.get("key", "")):
            return None
        cookie = self._cookies.header(request, self._cookies.machine_cookie, self._cookies.machine_key)
        return RedirectResponse("./", 303, {"set-cookie": cookie})
