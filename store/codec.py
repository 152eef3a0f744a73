"""Parts and replies as JSON, in the one form that the database and the archive share. Each part is tagged by `type`."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, assert_never

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from messages.parts import Attachment, Media, Message, Reasoning, ReplyPart, Text, ToolCall, ToolResult, View
from messages.reply import Reply

FindFile = Callable[[str], Attachment]
"""Returns the attachment that a stored id names."""


class Stored(BaseModel):
    """Stored data is checked as it is read, since an archive may come from anywhere."""

    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")


class _Text(Stored):
    type: Literal["text"] = "text"
    text: str


class _Reasoning(Stored):
    type: Literal["reasoning"] = "reasoning"
    text: str


class _Media(Stored):
    type: Literal["media"] = "media"
    attachment: str
    view: View


class _ToolCall(Stored):
    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: str


class _ToolResult(Stored):
    type: Literal["tool_result"] = "tool_result"
    call: str
    parts: list["StoredPart"]
    failed: bool


StoredPart = Annotated[_Text | _Reasoning | _Media | _ToolCall | _ToolResult, Field(discriminator="type")]

_PARTS, _REPLY = TypeAdapter(list[StoredPart]), TypeAdapter(Reply)


def encode(part: ReplyPart) -> StoredPart:
    match part:
        case Text(text):
            return _Text(text=text)
        case Reasoning(text):
            return _Reasoning(text=text)
        case Media(attachment, view):
            return _Media(attachment=attachment.id, view=view)
        case ToolCall(id, name, arguments):
            return _ToolCall(id=id, name=name, arguments=arguments)
        case ToolResult(call, parts, failed):
            return _ToolResult(call=call, parts=list(map(encode, parts)), failed=failed)
        case _:
            assert_never(part)


def decode(stored: StoredPart, find_file: FindFile) -> ReplyPart:
    match stored:
        case _Text():
            return Text(stored.text)
        case _Reasoning():
            return Reasoning(stored.text)
        case _Media():
            return Media(find_file(stored.attachment), stored.view)
        case _ToolCall():
            return ToolCall(stored.id, stored.name, stored.arguments)
        case _ToolResult():
            return ToolResult(stored.call, _text_and_media(stored.parts, find_file), stored.failed)
        case _:
            assert_never(stored)


def content_of(parts: Sequence[StoredPart], reply: Reply | None, find_file: FindFile) -> Message | Reply:
    """Puts a node's content together again from its parts and, for a reply, the fields that `reply_fields` gave."""
    if reply is None:
        return Message("user", _text_and_media(parts, find_file))
    decoded = tuple(decode(part, find_file) for part in parts)
    return replace(reply, parts=decoded, shown=None, probabilities=(), progress=None)


def _text_and_media(stored: Sequence[StoredPart], find_file: FindFile) -> tuple[Text | Media, ...]:
    parts = []
    for part in (decode(one, find_file) for one in stored):
        if not isinstance(part, Text | Media):
            raise ValueError("only a reply can hold reasoning or tool calls")
        parts.append(part)
    return tuple(parts)


def reply_fields(reply: Reply) -> dict[str, Any]:
    """Returns a reply as JSON data, without the fields that are stored apart or not at all."""
    fields: dict[str, Any] = _REPLY.dump_python(
        reply, mode="json", exclude={"parts", "shown", "probabilities", "progress"}
    )
    return fields


def reply_from_json(text: str) -> Reply:
    return _REPLY.validate_json(text)


def parts_to_json(parts: Iterable[ReplyPart]) -> str:
    return json.dumps(_PARTS.dump_python(list(map(encode, parts))))


def parts_from_json(text: str) -> list[StoredPart]:
    return _PARTS.validate_python(json.loads(text))
