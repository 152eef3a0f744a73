"""A panel is a Gradio HTML component made of a template and a script of the same name."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

from ui.rendering import render

STATIC = Path(__file__).parent / "static"
_AS_ENTITIES = {ord(character): f"&#{ord(character)};" for character in "${}`\\@"}
"""Gradio runs a panel's HTML as a Handlebars template and as a JavaScript string, where these would be code."""


class Panels:
    """Makes the page's panels, and can render them again in another language."""

    def __init__(self) -> None:
        self._renderers: dict[str, Callable[[], str]] = {}

    def add(self, name: str, *events: str, **values: Any) -> Any:
        """Makes a panel that can trigger these events. Gradio offers one for each name that is quoted in the script."""
        loader, id = (STATIC / "loader.js").read_text(encoding="utf-8"), f"{name}-panel"
        self._renderers[id] = lambda: render(name, **values).translate(_AS_ENTITIES)
        return gr.HTML(
            html_template=self._renderers[id](),
            js_on_load=f"const panel = {json.dumps(name)}, events = {json.dumps(events)};\n{loader}",
            apply_default_css=False,
            elem_id=id,
        )

    def rendered(self) -> dict[str, str]:
        """Returns each panel's HTML in the language in force, by its element's id."""
        return {id: renderer() for id, renderer in self._renderers.items()}
