"""A conversation as plain data, with all of its branches: what an archive holds, and what a copy is made from."""

import base64
import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, model_validator

from messages.conversation import Conversation, Node
from messages.probabilities import Probabilities
from messages.reply import Reply, Setting
from store import codec
from store.codec import Stored, StoredPart
from store.conversations import Conversations
from store.deltas import Delta
from store.history import MAX_TITLE

_Time = Annotated[float, Field(ge=0, le=2**33)]


class FileRecord(Stored):
    """A file that a conversation's messages name. The archive holds its bytes under the hash."""

    name: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")


class _ShownRecord(Stored):
    base: str | None
    delta: str
    """In base64."""

    @property
    def as_delta(self) -> Delta:
        return Delta(self.base, base64.b64decode(self.delta, validate=True))


class MessageRecord(Stored):
    """One node of the tree, with what the model saw and how sure it was if it is a reply."""

    id: str
    parent: str | None
    role: Literal["user", "assistant"]
    parts: list[StoredPart]
    created: _Time
    reply: Reply | None = None
    shown: _ShownRecord | None = None
    probabilities: Probabilities = ()

    @field_serializer("reply")
    def _reply_fields(self, reply: Reply | None) -> dict[str, Any] | None:
        return codec.reply_fields(reply) if reply else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.role == "assistant") != (self.reply is not None):
            raise ValueError("a message has a reply if, and only if, it is the assistant's")
        if self.reply:
            if any(min(mark.size) < 1 or len(mark.pixels) not in (2, 4) for mark in self.reply.marks):
                raise ValueError("a mark is impossible")
            if min(self.reply.cut.media, self.reply.cut.turns) < 0:
                raise ValueError("a cut is negative")
            for change in self.reply.changes:
                json.loads(change.before)
                json.loads(change.after)
        self._check_probabilities()
        return self

    def _check_probabilities(self) -> None:
        reached, length = 0, sum(len(part.text) for part in self.parts if part.type == "text")
        for token in self.probabilities:
            if not reached <= token.start <= token.end <= length:
                raise ValueError("a token lies outside its reply")
            shares = (token.probability, *(other.probability for other in token.alternatives))
            if not all(0 <= share <= 1 for share in shares):
                raise ValueError("a probability is impossible")
            reached = token.end


class ConversationRecord(Stored):
    """A whole conversation. Validating one checks that its messages form a tree."""

    title: str = Field(max_length=MAX_TITLE)
    pinned: bool
    updated: _Time
    settings: dict[str, Setting]
    leaf: str
    files: dict[str, FileRecord]
    """By the ids that the messages use."""
    messages: list[MessageRecord]

    @model_validator(mode="after")
    def _check(self) -> Self:
        roles: dict[str | None, str] = {None: "assistant"}
        bases: set[str | None] = {None}
        for message in self.messages:
            if message.id in roles or roles.get(message.parent, message.role) == message.role:
                raise ValueError("the messages are not a tree of questions and replies, with parents first")
            roles[message.id] = message.role
            if message.shown:
                if message.shown.base not in bases:
                    raise ValueError("what a reply was shown departs from no earlier reply")
                bases.add(message.id)
        if roles.get(self.leaf) != "assistant":
            raise ValueError("the leaf is not one of its replies")
        return self


def record_of(conversation: Conversation, nodes: Sequence[Node], store: Conversations | None) -> ConversationRecord:
    """Makes the record of a whole tree.

    Without `store` it leaves out what the model saw and how sure it was, and any nodes will do.
    """
    messages = []
    for node in nodes:
        delta = store.shown_log.delta(node.id) if store else None
        messages.append(
            MessageRecord(
                id=node.id,
                parent=node.parent,
                role="assistant" if node.reply else "user",
                parts=list(map(codec.encode, node.content.parts)),
                created=node.created or 0,
                reply=node.reply,
                shown=_ShownRecord(base=delta.base, delta=base64.b64encode(delta.data).decode()) if delta else None,
                probabilities=store.probabilities.get(node.id) if store else (),
            )
        )
    files = (part.attachment for node in nodes for part in node.files)
    return ConversationRecord(
        title=conversation.title,
        pinned=conversation.pinned,
        updated=conversation.updated,
        settings=conversation.settings,
        leaf=conversation.leaf or "",
        files={file.id: FileRecord(name=file.name, sha256=file.sha256) for file in files},
        messages=messages,
    )
