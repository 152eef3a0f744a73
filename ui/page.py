"""Lays the page out, and ties its panels to `chat/`."""

import mimetypes
from collections.abc import AsyncIterator
from typing import Any

import anyio
import gradio as gr
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from chat.service import Chat
from messages.errors import PeekError
from ui import call_route, header, settings_panel, transcript
from ui.panels import STATIC, panel
from ui.rendering import ROOT, render

_QUIETLY = {
    "show_progress": "hidden",
    "api_visibility": "private",
    "trigger_mode": "multiple",
    "concurrency_limit": None,
}


def routes(chat: Chat, owner_of: call_route.OwnerOf) -> list[BaseRoute]:
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it as text/plain, which no module loads from
    return [Mount(f"/{ROOT}/static", StaticFiles(directory=STATIC)), call_route.route(chat, owner_of)]


def appearance() -> dict[str, Any]:
    """Arguments for `launch`."""
    theme = gr.themes.Default(
        primary_hue="indigo",
        neutral_hue="zinc",
        font=["system-ui", "-apple-system", "Segoe UI", "Roboto", "sans-serif"],
        font_mono=["ui-monospace", "SFMono-Regular", "Consolas", "monospace"],
    )
    return {"theme": theme, "head": render("head"), "favicon_path": str(STATIC / "icon.svg")}


def build(chat: Chat, owner_of: call_route.OwnerOf) -> Any:
    with gr.Blocks(title="peekchat", analytics_enabled=False, fill_width=True) as page:
        with gr.Row(elem_id="shell"):
            panel("history")
            with gr.Column(elem_id="main"):
                top = panel("header", "watch")
                middle = panel("transcript", "follow", "restore")
                panel("composer")
                panel("batch")
            settings = settings_panel.build(chat.settings)
        panel("dialogs")
        following: dict[str, object] = {}

        async def follow(request: gr.Request, event: gr.EventData) -> AsyncIterator[Any]:
            """A tab follows one reply at a time: a newer call ends the older."""
            tab, mine = request.session_hash, object()
            following[tab] = mine
            try:
                async for update in transcript.follow(chat, owner_of(dict(request.cookies)), str(event.conversation)):
                    if following.get(tab) is not mine:
                        return
                    if update:
                        yield {"ticket": event.ticket, **update}
                yield {"ticket": event.ticket, "done": True}
            finally:
                if following.get(tab) is mine:
                    del following[tab]

        def restore(request: gr.Request, event: gr.EventData) -> list[Any]:
            kept = chat.store.get(owner_of(dict(request.cookies)), str(event.conversation)).settings
            return [settings_panel.in_box(name, kept[name]) if name in kept else gr.skip() for name in settings.fields]

        async def watch() -> AsyncIterator[dict[Any, Any]]:
            async for updates in header.watch(chat.models, top, settings):
                yield updates

        async def pick(model: str | None) -> AsyncIterator[dict[Any, Any]]:
            refusal = ""
            try:
                if model and model.strip():
                    chat.models.select(await anyio.to_thread.run_sync(chat.models.resolve, model))
            except PeekError as error:
                refusal = str(error)
            async for updates in header.watch(chat.models, top, settings, refusal):
                yield updates

        fields = list(settings.fields.values())
        middle.follow(follow, None, middle, **_QUIETLY)
        middle.restore(restore, None, fields, queue=False, **_QUIETLY)
        top.watch(watch, None, header.outputs(top, settings), **_QUIETLY)
        settings.model.input(pick, settings.model, header.outputs(top, settings), **_QUIETLY)
    return page
