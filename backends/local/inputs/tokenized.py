"""A conversation, ready for a local model."""

from dataclasses import dataclass
from typing import Any

from backends.items import Item
from prompts.native import Native


@dataclass(frozen=True, slots=True)
class Span:
    """Where an item lies in the ids: from its first feature token to just past its last.

    `name` is its file's. The prefix cache never ends inside a span.
    """

    item: Item
    name: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Prompt:
    """A conversation as the model's own messages, as text and as token ids."""

    native: Native
    text: str
    """The template's output, before placeholders expand."""
    ids: list[int]
    spans: tuple[Span, ...] = ()
    settled: int = 0
    """About how many ids the next turn will also start with: all but those that open the reply."""
    likely_reply: tuple[int, ...] = ()
    """Text that the model is not shown and may well write, to draft from: the text layer of an OCR model's page."""
    inputs: dict[str, Any] | None = None
    """For a family that runs uncached: everything that `generate` takes."""
