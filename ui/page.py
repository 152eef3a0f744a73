"""Lays the page out, and ties its panels to `chat/`."""

import logging
import mimetypes
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import gradio as gr
from pydantic import ValidationError
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from chat.service import Chat
from messages.errors import PeekError, first_line
from ui import header, settings_panel, transcript
from ui.calls import CALLS, Arguments, Call
from ui.panels import STATIC, panel
from ui.rendering import ROOT, render

log = logging.getLogger(__name__)

_QUIETLY = {
    "show_progress": "hidden",
    "api_visibility": "private",
    "trigger_mode": "multiple",
    "concurrency_limit": None,
}


def routes() -> list[Mount]:
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it as text/plain, which no module loads from
    return [Mount(f"/{ROOT}/static", StaticFiles(directory=STATIC))]


def appearance() -> dict[str, Any]:
    """Arguments for `launch`."""
    theme = gr.themes.Default(
        primary_hue="indigo",
        neutral_hue="zinc",
        font=["system-ui", "-apple-system", "Segoe UI", "Roboto", "sans-serif"],
        font_mono=["ui-monospace", "SFMono-Regular", "Consolas", "monospace"],
    )
    return {"theme": theme, "head": render("head"), "favicon_path": str(STATIC / "icon.svg")}


def build(chat: Chat, owner_of: Callable[[Mapping[str, str]], str]) -> Any:
    with gr.Blocks(title="peekchat", analytics_enabled=False, fill_width=True) as page:
        with gr.Row(elem_id="shell"):
            panel("history")
            with gr.Column(elem_id="main"):
                top = panel("header", "watch")
                middle = panel("transcript", "follow", "restore")
                panel("composer")
            settings = settings_panel.build(chat.settings)
        bridge = panel("bridge", "ask")
        following: dict[str, object] = {}

        def answer(request: gr.Request, event: gr.EventData, model: str | None, *chosen: Any) -> dict[str, Any]:
            try:
                owner, arguments = owner_of(dict(request.cookies)), Arguments.model_validate(event.arguments)
                call = Call(chat, owner, arguments, model, dict(zip(settings.fields, chosen, strict=True)))
                return {"ticket": event.ticket, "result": CALLS[event.name](call)}
            except PeekError as error:
                return {"ticket": event.ticket, "error": str(error)}
            except ValidationError as error:
                problem = error.errors()[0]
                return {"ticket": event.ticket, "error": f"{problem['loc'][0]}: {problem['msg']}."}
            except Exception as error:  # the page waits for an answer, and keeps the draft only if it gets one
                log.exception("A call from the page failed")
                return {"ticket": event.ticket, "error": f"That did not work: {first_line(error)}"}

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
                    chat.models.select(chat.models.resolve(model))
            except PeekError as error:
                refusal = str(error)
            async for updates in header.watch(chat.models, top, settings, refusal):
                yield updates

        fields = list(settings.fields.values())
        bridge.ask(answer, [settings.model, *fields], bridge, queue=False, **_QUIETLY)
        middle.follow(follow, None, middle, **_QUIETLY)
        middle.restore(restore, None, fields, queue=False, **_QUIETLY)
        top.watch(watch, None, header.outputs(top, settings), **_QUIETLY)
        settings.model.input(pick, settings.model, header.outputs(top, settings), **_QUIETLY)
    return page
