"""The bar above the conversation: which model answers, and how its loading is going."""

from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

import anyio
import gradio as gr

from chat.models import Models
from messages.units import short_name
from ui.settings_panel import SettingsPanel


def outputs(header: Any, settings: SettingsPanel) -> list[Any]:
    return [header, settings.model, settings.thinking, settings.drawing]


async def watch(
    models: Models, header: Any, settings: SettingsPanel, refusal: str = ""
) -> AsyncIterator[dict[Any, Any]]:
    """Updates for `outputs`, until no model is loading."""
    while True:
        status = models.status
        backend = models.opened(status.loaded)
        able = backend.capabilities if backend else None
        state = asdict(status) | {
            "name": short_name(status.loaded),
            "error": refusal or status.error,
            "why": models.why if models.why and status.loaded == models.first else "",
            "able": asdict(able) if able else None,
        }
        if not status.loading:
            break
        yield {header: state}
        await anyio.sleep(0.25)
    yield {
        header: state,
        settings.model: gr.update(choices=models.offered, **{"value": status.loaded} if status.loaded else {}),
        settings.thinking: gr.update(visible=bool(able and able.thinking != "never")),
        settings.drawing: gr.update(visible=bool(able and able.draws)),
    }
