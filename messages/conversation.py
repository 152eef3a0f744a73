"""A stored conversation is a tree of nodes. A branch is the way from its first question to one of its replies."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from messages.parts import Media, Message, ToolResult, text_parts
from messages.reply import Reply


def new_id() -> str:
    return secrets.token_hex(12)


@dataclass(frozen=True, slots=True)
class Conversation:
    """What is known of a conversation without reading its messages."""

    id: str
    owner: str
    title: str
    leaf: str | None = None
    """The last message of the branch on show. None until the conversation is stored."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The reply settings of its latest turn, and `model`."""
    pinned: bool = False
    updated: float = 0.0
    expires: float | None = None


@dataclass(frozen=True, slots=True)
class Node:
    """A user's message or a reply, with its place in the tree."""

    content: Message | Reply
    id: str = field(default_factory=new_id)
    parent: str | None = None
    created: float | None = None
    siblings: tuple[str, ...] = ()
    """The ids of the nodes with the same parent, this one included, oldest first."""
    compared: tuple["Node", ...] = ()
    """The replies that stand side by side with this one, which is among them."""
    copy_of: str | None = None
    """For a new node, the reply whose probabilities, and record of what the model saw, it shares."""

    @property
    def reply(self) -> Reply | None:
        return self.content if isinstance(self.content, Reply) else None

    @property
    def message(self) -> Message:
        """The node as later turns get it. Of a reply, that is the text and any drawing."""
        if isinstance(self.content, Message):
            return self.content
        return Message("assistant", (*text_parts(self.content.text), *self.content.media))

    @property
    def files(self) -> tuple[Media, ...]:
        """Every file that the node holds, those in tools' results included."""
        results = [part for part in self.content.parts if isinstance(part, ToolResult)]
        return (*self.content.media, *(part for result in results for part in result.parts if isinstance(part, Media)))
