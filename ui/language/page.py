"""Puts each request's language in force, and gives the page itself in that language.

Gradio builds its page once, with the panels in English. So for another language they are swapped in its answer.
"""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from babel import Locale
from jinja2.utils import htmlsafe_json_dumps
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ui.language.catalogue import catalogue
from ui.language.choice import ENGLISH, language_of, speaking

_CONFIG = "window.gradio_config = "


class Languages:
    """Middleware. `panels` returns the HTML of each panel by its element's id, in the language in force."""

    def __init__(self, app: ASGIApp, panels: Callable[[], Mapping[str, str]]) -> None:
        self._app = app
        self._panels = cache(lambda language: panels())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        language = language_of(HTTPConnection(scope))
        is_foreign_page = scope["path"] == "/" and scope["method"] == "GET" and language != ENGLISH
        with speaking(language):
            return await self._app(scope, receive, self._translating(language, send) if is_foreign_page else send)

    def _translating(self, language: str, send: Send) -> Send:
        """Wraps `send`, to hold an answer back until all of its body can be translated."""
        held: list[Message] = []

        async def translating(message: Message) -> None:
            held.append(message)
            if message["type"] != "http.response.body" or message.get("more_body"):
                return
            page = b"".join(one.get("body", b"") for one in held).decode()
            body = self._translated(page, language).encode()
            MutableHeaders(scope=held[0])["content-length"] = str(len(body))
            await send(held[0])
            await send({"type": "http.response.body", "body": body})

        return translating

    def _translated(self, page: str, language: str) -> str:
        before, found, after = page.partition(_CONFIG)
        if not found:  # the login form, or a redirect
            return page
        config, end = json.JSONDecoder().raw_decode(after)
        panels = self._panels(language)
        for properties in (component["props"] for component in config["components"]):
            if properties.get("elem_id") in panels:
                properties["html_template"] = panels[properties["elem_id"]]
        texts = f"window.peekchatLanguage = {htmlsafe_json_dumps(_for_scripts(language))}; "
        before = before.replace(f'lang="{ENGLISH}"', f'lang="{language}"', 1)
        return before + texts + found + str(htmlsafe_json_dumps(config)) + after[end:]


def _for_scripts(language: str) -> dict[str, Any]:
    """Returns what language.js needs. `plurals` has the form that each of the browser's plural categories takes."""
    known, rule = catalogue(language), Locale.parse(language, sep="-").plural_form
    plurals = {rule(count): known.plural_form(count) for count in reversed(range(200))}
    return {"tag": language, "forms": known.for_scripts, "plurals": plurals}
