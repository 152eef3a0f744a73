"""Turns in the forms that models are prompted with: chat-template messages, and Ovis's human/gpt list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from messages.parts import Role

Modality = Literal["image", "video", "audio"]
Native = list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Slot:
    """Where one picture, video or sound goes."""

    modality: Modality


@dataclass(frozen=True, slots=True)
class Turn:
    role: Role
    content: tuple[str | Slot, ...]


def alternate(turns: Sequence[Turn], *, fold_system: bool = False) -> list[Turn]:
    """Many templates raise unless there is at most one system turn, first, and the other roles take turns.

    `fold_system` makes the system text the start of the first user turn.
    """
    ordered = sorted((turn for turn in turns if turn.content), key=lambda turn: turn.role != "system")
    merged: list[Turn] = []
    for turn in ordered:
        role: Role = "user" if fold_system and turn.role == "system" else turn.role
        before = (*merged.pop().content, "\n\n") if merged and merged[-1].role == role else ()
        merged.append(Turn(role, _join_text((*before, *turn.content))))
    return merged


def _join_text(content: Sequence[str | Slot]) -> tuple[str | Slot, ...]:
    """Templates trim each text part, or put a newline between two, so neighbours must be one part."""
    joined: list[str | Slot] = []
    for piece in content:
        if isinstance(piece, str) and joined and isinstance(joined[-1], str):
            joined[-1] += piece
        else:
            joined.append(piece)
    return tuple(joined)


def template_messages(turns: Sequence[Turn]) -> Native:
    """Content is always a list: the Janus and LLaVA templates lose a plain string."""
    return [
        {
            "role": turn.role,
            "content": [
                {"type": "text", "text": piece} if isinstance(piece, str) else {"type": piece.modality}
                for piece in turn.content
            ],
        }
        for turn in turns
    ]


_OVIS_ROLES = {"system": "system", "user": "human", "assistant": "gpt"}


def ovis_messages(turns: Sequence[Turn]) -> Native:
    return [
        {
            "from": _OVIS_ROLES[turn.role],
            "value": "".join(piece if isinstance(piece, str) else "<image>\n" for piece in turn.content),
        }
        for turn in turns
    ]


def ovis_prompt(native: Native, *, open_reply: bool) -> str:
    """ChatML, as Ovis2's own formatter writes it. The template in its tokenizer is another model's."""
    roles = {ovis: role for role, ovis in _OVIS_ROLES.items()}
    if not native or native[0]["from"] != "system":
        native = [{"from": "system", "value": "You are a helpful assistant."}, *native]
    text = "".join(f"<|im_start|>{roles[turn['from']]}\n{turn['value']}<|im_end|>\n" for turn in native)
    return text + ("<|im_start|>assistant\n" if open_reply else "")
