"""The settings, on the right. An empty box leaves the choice to the model."""

import re
from typing import Any

from messages.options import REPLY_TOKENS
from settings.reply import ReplySettings
from settings.server import ServerSettings

_SCHEMA = '{"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}'
_FRACTIONS = ("temperature", "top_p", "repetition_penalty", "guidance")
_NUMBERS = (*_FRACTIONS, "seed", "max_tokens", "thinking_budget")
_IN_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,. ]\d{3})+")


def in_box(name: str, value: object) -> object:
    """Returns a setting as its field holds it. Numbers are in text boxes, where None is empty."""
    if name not in _NUMBERS:
        return value
    return "" if value is None else str(value)


def panel_values(defaults: ReplySettings, stored: dict[str, Any]) -> dict[str, object]:
    """Returns what each field holds for a conversation with these stored settings."""
    return {name: in_box(name, stored.get(name, getattr(defaults, name))) for name in ReplySettings.model_fields}


def from_box(name: str, value: object) -> object:
    """Returns the setting that a field holds. An empty number is its default, "1,2" is 1.2 and "2,000" is 2000."""
    if name not in _NUMBERS:
        return value
    text = str(value or "").strip()
    if not text:
        return ReplySettings.model_fields[name].default
    if name in _FRACTIONS:
        return text.replace(",", ".")
    return re.sub(r"\D", "", text) if _IN_THOUSANDS.fullmatch(text) else text


def template_values(settings: ServerSettings) -> dict[str, object]:
    """Returns what the panel's template needs. `reply_tokens` is the length of a reply while its box is empty."""
    return {
        "defaults": panel_values(settings.default_reply, {}),
        "locked": settings.locked,
        "reply_tokens": min(REPLY_TOKENS, settings.max_reply_tokens or REPLY_TOKENS),
        "example_schema": _SCHEMA,
    }
