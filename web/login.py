"""The login, in front of every route.

Gradio's own covers only its routes, forgets everyone at a restart, and sets a cookie that a cross-site frame drops.
"""

import logging
import secrets
from collections.abc import Callable
from pathlib import Path

import anyio
from itsdangerous import BadSignature
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from messages.errors import BadInput
from messages.owners import USER
from settings.server import ServerSettings
from web import passwords
from web.cookies import Cookies
from web.forms import read_form
from web.guesses import Guesser, Guesses
from web.sessions import LIFETIME, Sessions

log = logging.getLogger(__name__)

_MAX_WAITING = 16
"""Logins from unknown browsers that may wait in line, as passwords are hashed one at a time."""
_CLIENT_ROUTE = "/login"
"""Where Gradio's clients post a `username` and a `password`."""
_ABOUT_A_LINK = (
    "This link leads to a shared conversation on a peekchat that only its users may read. Log in to see it. "
    "If you have no login, ask the sender for one, or for the conversation exported as a web page."
)

Form = Callable[..., str]
"""Renders the login page from its `name`, `problem`, `about` and `public_url`."""


def _check_size(size: int) -> None:
    if size > 4000:
        raise BadInput("That is too long.")


class Login:
    """Checks names and passwords against the login file, and begins and ends sessions.

    A signed cookie holds a name and a token. The session's is valid until Log out. The browser's outlives that, and
    only shows that this browser has known the password.
    """

    def __init__(self, path: Path, settings: ServerSettings, cookies: Cookies, form: Form) -> None:
        self._path, self._public_url, self._cookies = path.expanduser(), settings.public_url, cookies
        self._page_name, self._render_form = settings.page_name, form
        self._users: dict[str, str] = {}
        self._stamp: object = None
        self._sessions = Sessions(settings.data_folder / "sessions")
        self._guesses = Guesses()
        self._hashing = anyio.CapacityLimiter(1)

    def _hashes(self) -> dict[str, str]:
        """Returns the users' hashes. The file is read again when it changes, so removing a line logs its user out."""
        try:
            stat = self._path.stat()
            stamp: object = (stat.st_mtime_ns, stat.st_size)
        except OSError:
            stamp = "missing"
        if stamp != self._stamp:
            self._stamp = stamp
            self._users = {}
            try:
                self._users = passwords.read(self._path)
            except BadInput as error:
                log.error("Nobody can log in. %s", error)
        return self._users

    def _sign(self, cookie: str, name: str, token: str) -> str:
        """Returns a cookie's value. The password's hash is in the salt, so a new password voids it."""
        signer = self._cookies.signer(f"{cookie} {self._hashes()[name]}")
        return signer.sign(f"{name.encode().hex()}.{token}").decode()

    def _unsign(self, request: Request, cookie: str, max_age: int | None = None) -> tuple[str, str]:
        """Returns the name and the token in a cookie, or two empty strings if it is not a valid one."""
        value = request.cookies.get(cookie, "")
        try:
            name = bytes.fromhex(value.partition(".")[0]).decode()
            signed = self._cookies.signer(f"{cookie} {self._hashes()[name]}").unsign(value, max_age)
        except (ValueError, KeyError, BadSignature):
            return "", ""
        return name, signed.decode().partition(".")[2]

    def user(self, request: Request) -> str | None:
        """Returns the owner whose session the request carries, if it carries one that has not ended."""
        name, token = self._unsign(request, self._cookies.login_cookie, LIFETIME)
        return USER + name if name and self._sessions.is_open(token) else None

    async def intercept(self, request: Request, owner: str | None) -> Response | None:
        """Answers a login, a logout, or a request from someone who is not logged in. None lets the request go on.

        The form has no route of its own: it posts to the page that was asked for.
        """
        path = request.scope["path"]
        if path == "/logout" and request.method == "POST":
            return self._log_out(request)
        is_page = path == "/" or (path.startswith("/shared/") and path.count("/") == 2)
        if (is_page or path == _CLIENT_ROUTE) and request.method == "POST":
            return await self._attempt(request)
        if owner:
            return None
        if is_page:
            return self._form(request, "", 401)
        return JSONResponse({"error": "You are not logged in. Reload the page."}, 401, {"cache-control": "no-store"})

    def _log_out(self, request: Request) -> Response:
        self._end_session(request)
        expired = self._cookies.header(request, self._cookies.login_cookie, "", 0)
        return RedirectResponse("./", 303, {"set-cookie": expired, "clear-site-data": '"cache"'})

    def _end_session(self, request: Request) -> None:
        name, token = self._unsign(request, self._cookies.login_cookie)
        if name:
            self._sessions.end(token)

    async def _attempt(self, request: Request) -> Response:
        """Checks a posted form, and starts a session if it is right."""
        try:
            async with read_form(request, _check_size, max_files=0) as fields:
                name = str(fields.get("name") or fields.get("username", "")).strip()
                password = str(fields.get("password", ""))
        except BadInput as error:
            return self._form(request, str(error), 400)
        guesser = self._guesser(request, name)
        is_crowded = not guesser.is_known and self._hashing.statistics().tasks_waiting >= _MAX_WAITING
        if seconds := self._guesses.seconds_to_wait(guesser) or (5 if is_crowded else 0):
            return self._form(request, f"Too many tries. Try again in {seconds} s.", 429)
        self._guesses.add(guesser)
        stored = self._hashes().get(name)
        is_right = await anyio.to_thread.run_sync(passwords.is_right, password, stored, limiter=self._hashing)
        if not is_right or self._hashes().get(name) != stored:  # the password may have been changed meanwhile
            return self._form(request, "The name or the password is wrong.", 401)
        self._guesses.take_back(guesser)
        return self._log_in(request, name)

    def _guesser(self, request: Request, name: str) -> Guesser:
        address = request.client.host if request.client else ""
        known_as, token = self._unsign(request, self._cookies.browser_cookie)
        browser = token or request.cookies.get(self._cookies.browser_cookie, "")[:64]
        return Guesser(name[:100], address, browser, is_known=bool(name) and known_as == name)

    def _log_in(self, request: Request, name: str) -> Response:
        self._end_session(request)
        try:
            token = self._sessions.begin()
        except OSError as error:
            log.error("A login cannot be stored: %s", error)
            return self._form(request, f"The server cannot store your login: {error.strerror}.", 503)
        login, browser = self._cookies.login_cookie, self._cookies.browser_cookie
        is_client = request.scope["path"] == _CLIENT_ROUTE
        response = JSONResponse({"success": True}) if is_client else RedirectResponse(f"?{request.url.query}", 303)
        for header in (
            self._cookies.header(request, login, self._sign(login, name, token), LIFETIME),
            self._cookies.header(request, browser, self._sign(browser, name, secrets.token_hex(16))),
        ):
            response.headers.append("set-cookie", header)
        return response

    def _form(self, request: Request, problem: str, status: int) -> Response:
        """Returns the login page, with the problem to show on it. It gives a browser the cookie that tells it apart."""
        if request.scope["path"] == _CLIENT_ROUTE:
            return JSONResponse({"error": problem}, status)
        about = _ABOUT_A_LINK if request.scope["path"] != "/" else ""
        page = self._render_form(name=self._page_name, problem=problem, about=about, public_url=self._public_url)
        headers = {"cache-control": "no-store"}
        if request.method == "GET" and self._cookies.browser_cookie not in request.cookies:
            headers["set-cookie"] = self._cookies.header(request, self._cookies.browser_cookie, secrets.token_hex(16))
        return HTMLResponse(page, status, headers)
