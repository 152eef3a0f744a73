"""Conversations as trees of messages. Every way in takes the owner, and nothing is overwritten."""

import json
import secrets
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from messages.errors import NotFound
from messages.events import Shown
from messages.parts import Media, Message, Part, Text, View
from messages.reply import Reply
from store.attachments import Attachments
from store.database import Database

_REPLY, _SHOWN, _VIEW = TypeAdapter(Reply), TypeAdapter(Shown), TypeAdapter(View)
_STORED_ELSEWHERE = {"status", "text", "seen", "prompt", "progress"}


def new_id() -> str:
    return secrets.token_hex(12)


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str
    owner: str
    title: str
    leaf: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Node:
    message: Message
    reply: Reply | None = None
    """For an assistant's message. Its `seen` and `prompt` are left out; `shown` reads them."""
    id: str = field(default_factory=new_id)
    siblings: tuple[str, ...] = ()
    """The messages with the same parent, this one included, oldest first."""
    copy_of: str | None = None


class Conversations:
    def __init__(self, database: Database, attachments: Attachments) -> None:
        self._database, self._attachments = database, attachments
        database.run("mark_interrupted")

    def get(self, owner: str, id: str) -> Conversation:
        for row in self._database.run("conversation", id=id, owner=owner):
            return _conversation(owner, row)
        raise NotFound("That conversation is not here.")

    def recent(self, owner: str, count: int) -> list[Conversation]:
        return [
            _conversation(owner, row) for row in self._database.run("recent_conversations", owner=owner, count=count)
        ]

    def branch(self, conversation: Conversation) -> list[Node]:
        """From the first message to the leaf."""
        rows, children = self._tree(conversation)
        nodes, at = [], conversation.leaf
        while at is not None:
            nodes.append(self._node(conversation.owner, rows[at], children[rows[at]["parent"]]))
            at = rows[at]["parent"]
        return nodes[::-1]

    def show(self, conversation: Conversation, message: str) -> None:
        """Makes the branch through this message the one on show, following the newest child at each step."""
        rows, children = self._tree(conversation)
        if message not in rows:
            raise NotFound("That message is not here.")
        while children[message]:
            message = children[message][-1]
        self._database.run("set_leaf", id=conversation.id, leaf=message)

    def grow(self, conversation: Conversation, parent: str | None, nodes: Sequence[Node]) -> None:
        """Adds a chain of messages under `parent`, all or none. A conversation with no leaf is new."""
        with self._database.transaction():
            if conversation.leaf is None:
                self._database.run(
                    "add_conversation", id=conversation.id, owner=conversation.owner, title=conversation.title
                )
            for node in nodes:
                place = {"conversation": conversation.id, "parent": parent, "copy_of": node.copy_of}
                self._database.run("add_message", role=node.message.role, **place, **_columns(node))
                parent = node.id
            settings = json.dumps(conversation.settings)
            self._database.run("touch_conversation", id=conversation.id, leaf=parent, settings=settings)

    def save_reply(self, node: Node) -> None:
        self._database.run("save_reply", **_columns(node))

    def save_shown(self, reply: str, shown: Shown) -> None:
        self._database.run("save_shown", id=reply, shown=_SHOWN.dump_json(shown).decode())

    def shown(self, node: Node) -> Shown | None:
        [row] = self._database.run("shown", id=node.id)
        return _SHOWN.validate_json(row["shown"]) if row["shown"] else None

    def _tree(self, conversation: Conversation) -> tuple[dict[str, sqlite3.Row], dict[str | None, list[str]]]:
        rows = {row["id"]: row for row in self._database.run("messages", conversation=conversation.id)}
        children = defaultdict(list)
        for row in rows.values():
            children[row["parent"]].append(row["id"])
        return rows, children

    def _node(self, owner: str, row: sqlite3.Row, siblings: list[str]) -> Node:
        message = Message(row["role"], tuple(self._part(owner, part) for part in json.loads(row["parts"])))
        reply = row["reply"] and replace(_REPLY.validate_json(row["reply"]), status=row["status"], text=message.text)
        return Node(message, reply, row["id"], tuple(siblings))

    def _part(self, owner: str, stored: dict[str, Any]) -> Part:
        if "text" in stored:
            return Text(stored["text"])
        return Media(self._attachments.get(owner, stored["attachment"]), _VIEW.validate_python(stored["view"]))


def _conversation(owner: str, row: sqlite3.Row) -> Conversation:
    return Conversation(row["id"], owner, row["title"], row["leaf"], json.loads(row["settings"]))


def _columns(node: Node) -> dict[str, str | None]:
    parts = [
        {"text": part.text} if isinstance(part, Text) else {"attachment": part.attachment.id, "view": asdict(part.view)}
        for part in node.message.parts
    ]
    return {
        "id": node.id,
        "parts": json.dumps(parts),
        "status": node.reply.status if node.reply else None,
        "reply": _REPLY.dump_json(node.reply, exclude=_STORED_ELSEWHERE).decode() if node.reply else None,
    }
