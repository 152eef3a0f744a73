"""Lays the page out, and ties its panels to `chat/`."""

import mimetypes
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from chat.branches import Branches
from chat.demo import Demo
from messages.errors import NotFound
from settings.server import ServerSettings, on_a_space
from turns import zero_gpu
from turns.catalogue import Catalogue
from turns.loaded_models import LoadedModels
from ui import settings_panel, transcript, welcome
from ui.header import Header
from ui.language.choice import each_in, language_of
from ui.panels import STATIC, Panels
from ui.rendering import ROOT, render
from web.visitors import owner_of

_API_LINK_CSS = Path(__file__).parent / "static" / "api_link.css"
_QUIETLY = {
    "show_progress": "hidden",
    "api_visibility": "private",
    "trigger_mode": "multiple",
    "concurrency_limit": None,
}


def static_files() -> BaseRoute:
    """Returns the route of the page's scripts, styles and examples."""
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it as text/plain, which no module loads from
    return Mount(f"/{ROOT}/static", StaticFiles(directory=STATIC))


def appearance() -> dict[str, Any]:
    """Returns the theme, head, icon and footer, as arguments for Gradio's `launch`."""
    theme = gr.themes.Default(
        primary_hue="indigo",
        neutral_hue="zinc",
        font=["system-ui", "-apple-system", "Segoe UI", "Roboto", "sans-serif"],
        font_mono=["ui-monospace", "SFMono-Regular", "Consolas", "monospace"],
    )
    footer = {"footer_links": ["api"], "css_paths": [_API_LINK_CSS]} if on_a_space() else {"footer_links": []}
    return {"theme": theme, "head": render("head"), "favicon_path": str(STATIC / "icon.svg"), **footer}


def build(
    panels: Panels, settings: ServerSettings, demo: Demo, catalogue: Catalogue, models: LoadedModels, branches: Branches
) -> Any:
    """Returns the Gradio Blocks: the panels, and the events that stream to them."""
    with gr.Blocks(title=settings.page_name, analytics_enabled=False, fill_width=True) as page:
        with gr.Row(elem_id="shell"):
            panels.add("history", page_name=settings.page_name)
            with gr.Column(elem_id="main"):
                top = panels.add("header", "watch", "pick", "here", has_tabs=not settings.chat_only)
                middle = panels.add("transcript", "follow", demo=demo, cards=partial(welcome.cards, demo))
                panels.add("composer", page_name=settings.page_name)
                if not settings.chat_only:
                    panels.add("batch")
                    panels.add("live")
            panels.add("settings", **settings_panel.template_values(settings))
        panels.add("dialogs")
        header = Header(settings, catalogue, models)
        following: dict[str, object] = {}

        def owner(request: gr.Request) -> str:
            found = owner_of(request.request.scope)
            if settings.on_zero_gpu:
                zero_gpu.save_quota_context(found)
            return found

        async def follow(request: gr.Request, event: gr.EventData) -> AsyncIterator[Any]:
            """Streams a conversation's running reply. A tab follows one at a time: a newer call ends the older."""
            tab, mine = request.session_hash, object()
            following[tab] = mine
            try:
                with suppress(NotFound):  # it has been deleted, which the page learns when it opens it again
                    updates = transcript.follow(branches, owner(request), str(event.conversation))
                    async for update in each_in(language_of(request.request), updates):
                        if following.get(tab) is not mine:
                            return
                        if update:
                            yield {"ticket": event.ticket, **update}
                yield {"ticket": event.ticket, "done": True}
            finally:
                if following.get(tab) is mine:
                    del following[tab]

        async def here(request: gr.Request) -> None:
            """Takes the page's heartbeat, which shows that it is open and renews its ZeroGPU token."""
            owner(request)

        async def watch(request: gr.Request, event: gr.EventData) -> AsyncIterator[Any]:
            owner(request)
            updates = header.watch(str(event.model), getattr(event, "engine", None))
            async for update in each_in(language_of(request.request), updates):
                yield update

        async def pick(request: gr.Request, event: gr.EventData) -> AsyncIterator[Any]:
            async for update in each_in(language_of(request.request), header.pick(str(event.model))):
                yield update

        middle.follow(follow, None, middle, **_QUIETLY)
        top.here(here, **_QUIETLY)
        top.watch(watch, None, top, **_QUIETLY)
        top.pick(pick, None, top, **_QUIETLY)
    return page
