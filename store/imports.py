"""Stores records as an owner's own conversations, all or none, without holding the database for long.

They are written in small transactions under a passing owner whom nobody is, and one last step hands them over.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from media.stopping import check_stop
from media.views import check_view
from messages.conversation import Conversation, Node, new_id
from messages.errors import NotFound
from messages.events import Shown
from messages.parts import Attachment, Text
from messages.reply import Reply
from store import codec
from store.attachments import Attachments
from store.conversations import Conversations
from store.database import Database
from store.deltas import Delta, Texts, difference
from store.records import ConversationRecord, MessageRecord
from store.shown import SHOWN

_STAGING = "importing:"
_ABANDONED_SECONDS = 24 * 3600
_MESSAGES_AT_ONCE = 100
_MAX_SHOWN_BYTES = 2_000_000_000
"""Of one conversation, unpacked. A few bytes of delta can stand for megabytes."""


class Staging:
    """One import on its way in."""

    def __init__(self, database: Database, conversations: Conversations, attachments: Attachments) -> None:
        self._database, self._conversations, self._attachments = database, conversations, attachments
        self.owner = _STAGING + new_id()

    def add(self, record: ConversationRecord, files: Mapping[str, Attachment]) -> str:
        """Stores a record under new ids, and returns the conversation's. `files` are by the record's ids."""
        own_files = {id: self._attachments.add(self.owner, file) for id, file in files.items()}
        renaming = _Renaming(record, own_files)
        expires = time.time() + _ABANDONED_SECONDS
        conversation = Conversation(
            new_id(), self.owner, record.title, None, record.settings, record.pinned, 0, expires
        )
        leaf = renaming.ids[record.leaf]
        for start in range(0, len(record.messages), _MESSAGES_AT_ONCE):
            messages = record.messages[start : start + _MESSAGES_AT_ONCE]
            nodes = list(map(renaming.node, messages))
            deltas = list(map(renaming.shown, messages))
            with self._database.transaction():
                self._conversations.add(conversation, nodes, leaf, record.updated)
                for node, delta in zip(nodes, deltas, strict=True):
                    if delta:
                        self._conversations.shown_log.put_delta(node.id, delta)
            conversation = replace(conversation, leaf=leaf)
        return conversation.id


class Imports:
    """Begins imports, and clears away those that did not end."""

    def __init__(self, database: Database, conversations: Conversations, attachments: Attachments) -> None:
        self._database, self._conversations, self._attachments = database, conversations, attachments

    def is_present(self, owner: str, record: ConversationRecord) -> bool:
        """Whether the owner has all of this conversation's messages, however it has been renamed or added to since."""
        begun = self._database.run("conversations_begun_at", owner=owner, created=record.messages[0].created)
        for row in begun:
            with suppress(NotFound):  # it is being deleted in another tab
                tree = self._conversations.tree(self._conversations.get(owner, row["conversation"]))
                if _holds_all(tree, record.messages):
                    return True
        return False

    @contextmanager
    def staging(self, owner: str, expires: float | None) -> Iterator[Staging]:
        """Hands what the block adds to `owner` at its end. If the block raises, all of that is removed."""
        staging = Staging(self._database, self._conversations, self._attachments)
        try:
            yield staging
            with self._database.transaction():
                self._database.run("hand_over_conversations", staging=staging.owner, owner=owner, expires=expires)
                self._database.run("hand_over_attachments", staging=staging.owner, owner=owner)
        except BaseException:
            for id in self._conversations.all(staging.owner):
                self._conversations.delete(id)
            self._attachments.release(self._attachments.uploads_of(staging.owner, older_than=-1))
            raise

    def remove_abandoned(self) -> None:
        """Removes the imports that a kill broke off."""
        for row in self._database.run("abandoned_imports", pattern=f"{_STAGING}*"):
            self._conversations.delete(row["id"])


def _holds_all(nodes: Sequence[Node], messages: Sequence[MessageRecord]) -> bool:
    """Whether each message is among the nodes. Ids change in an import, so it goes by time and text.

    A message may have more text than its node: the note that stands for a file that was missing at the export.
    """
    texts_by_time = defaultdict(list)
    for node in nodes:
        texts_by_time[node.created].append({part.text for part in node.content.parts if isinstance(part, Text)})
    for message in messages:
        texts = {part.text for part in message.parts if part.type == "text"}
        if not any(stored <= texts for stored in texts_by_time[message.created]):
            return False
    return True


class _Renaming:
    """Gives a record's messages new ids, and points them at the new owner's files. It checks them on the way."""

    def __init__(self, record: ConversationRecord, files: Mapping[str, Attachment]) -> None:
        self.ids: dict[str | None, str] = {message.id: new_id() for message in record.messages}
        self._files = files
        old_deltas = {message.id: message.shown.as_delta for message in record.messages if message.shown}
        self._new_deltas: dict[str, Delta] = {}
        self._old_texts, self._new_texts = Texts(old_deltas.get), Texts(self._new_deltas.get)
        self._shown_bytes = 0

    def node(self, message: MessageRecord) -> Node:
        check_stop()
        reply = self._reply(message.reply) if message.reply else None
        content = codec.content_of(message.parts, reply, self._file)
        if isinstance(content, Reply):
            content = replace(content, probabilities=message.probabilities)
        node = Node(content, self.ids[message.id], self.ids.get(message.parent), message.created)
        for part in node.files:
            check_view(part)
        return node

    def shown(self, message: MessageRecord) -> Delta | None:
        """Returns what a reply was shown, as a delta between the renamed texts."""
        if not message.shown:
            return None
        check_stop()
        text = self._old_texts.get(message.id) or b""
        self._shown_bytes += len(text)
        if self._shown_bytes > _MAX_SHOWN_BYTES:
            raise ValueError("a conversation's prompts are too large")
        shown = _checked(SHOWN.validate_json(text))
        seen = tuple(replace(one, attachment=self._file_id(one.attachment)) for one in shown.seen)
        base = self.ids.get(message.shown.base)
        delta = Delta(base, difference(SHOWN.dump_json(replace(shown, seen=seen)), self._new_texts.get(base)))
        self._new_deltas[self.ids[message.id]] = delta
        return delta

    def _reply(self, reply: Reply) -> Reply:
        marks = tuple(replace(mark, attachment=self._file_id(mark.attachment)) for mark in reply.marks)
        status = "interrupted" if reply.status == "running" else reply.status
        return replace(reply, status=status, marks=marks, compares=self.ids.get(reply.compares, ""))

    def _file(self, id: str) -> Attachment:
        if id not in self._files:
            raise ValueError("a message names a file that is not listed")
        return self._files[id]

    def _file_id(self, id: str) -> str:
        return self._files[id].id if id in self._files else ""


def _checked(shown: Shown) -> Shown:
    if any(min(*shot.source, *shot.received) < 1 for seen in shown.seen for shot in seen.shots):
        raise ValueError("a picture's size is impossible")
    return shown
