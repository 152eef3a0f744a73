"""Turns a branch of stored messages, and what the visitor has chosen, into a request to a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from messages.conversation import Node
from messages.parts import Detail, Media, Message, Text
from messages.reply import Reply
from settings.reply import ReplySettings
from settings.server import ServerSettings
from turns.choosing.applying import with_choices
from turns.choosing.chooser import Choices
from turns.request import TurnRequest


@dataclass(frozen=True, slots=True)
class TurnSettings:
    """Who asks, in which conversation (None for a new one), of which model, and with what settings."""

    owner: str
    conversation: str | None
    model: str
    settings: ReplySettings
    draw: bool = False
    shows_confidence: bool = False
    """Whether the page shows how sure the model was. Only then is an engine asked, as that slows some down."""

    @property
    def remembered(self) -> dict[str, Any]:
        """The settings as a conversation stores them."""
        return self.settings.model_dump()


def as_history(nodes: Sequence[Node], detail: Detail | None = None, choices: Choices | None = None) -> list[Message]:
    """Returns a branch as the messages that a model gets.

    A reply that was compared at another detail keeps the files before it at that detail. `detail` does so for all.
    Each question has the choices that its reply records, and a last one that has no reply has `choices`.
    """
    history: list[Message] = []
    choices_of: dict[int, Choices | None] = {}
    for node in reversed(nodes):
        detail = detail or (node.reply.detail if node.reply else None)
        parts = (
            replace(one, view=replace(one.view, detail=detail)) if detail and isinstance(one, Media) else one
            for one in node.message.parts
        )
        message = replace(node.message, parts=tuple(parts))
        if node.reply and message.media:
            # No model takes a picture in its own turn, so a drawing comes back as if the user had attached it.
            history += [Message("user", message.media), Message("assistant", (Text("Here is the picture."),))]
        elif message.media or message.text:
            history.append(message)
        if not node.reply and history and history[-1] is message:
            choices_of[len(history) - 1] = choices
        choices = node.reply.choices if node.reply else None
    settled: list[Message] = []
    for at, message in reversed(list(enumerate(history))):
        made = choices_of.get(at)
        if made is None and at and not message.media:
            made = ()  # an earlier follow-up that added nothing never will
        settled.append(message if made is None else with_choices(message, made, settled))
    return settled


def request_for(
    server: ServerSettings, turn_settings: TurnSettings, nodes: Sequence[Node], start: Reply | None = None
) -> TurnRequest:
    """Makes the request that answers the last of these messages, with the detail and choices of the reply's `start`."""
    detail, choices = (start.detail, start.choices) if start else (None, None)
    options = replace(server.visitors_options(turn_settings.settings), draw=turn_settings.draw)
    previous = next((node.reply for node in reversed(nodes) if node.reply), None)
    history, system = as_history(nodes, detail, choices), turn_settings.settings.system
    told = 0 if detail else _messages_told(nodes, turn_settings.model)
    return TurnRequest(
        turn_settings.model, history, options, system, previous, told, assume_context=True, waits_for_index=False
    )


def _messages_told(nodes: Sequence[Node], model: str) -> int:
    """Counts the messages before the last reply that this model began, unless another model has answered since.

    A reply that was only copied to a new branch does not count, as a file before it has changed.
    """
    for index, node in reversed(list(enumerate(nodes))):
        if node.reply and node.reply.model != model:
            break
        if node.reply and node.reply.usage.prompt_tokens and not node.copy_of:
            return len(as_history(nodes[:index]))
    return 0
