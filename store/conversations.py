"""Conversations as trees of messages. Every way in takes the owner, and nothing is overwritten."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from messages.conversation import Conversation, Node
from messages.errors import BadInput, NotFound
from messages.events import Shown
from messages.reply import Status
from store import codec
from store.attachments import Attachments
from store.database import Database
from store.disk import DiskFull
from store.instances import Instances
from store.probabilities import ProbabilityRows
from store.shown import ShownLog
from store.words import searchable


def conversation_of(row: sqlite3.Row) -> Conversation:
    return replace(Conversation(**dict(row)), settings=json.loads(row["settings"]), pinned=bool(row["pinned"]))


class Conversations:
    """Reads and grows the trees. Other peekchats may be doing so in the same database."""

    def __init__(self, database: Database, attachments: Attachments) -> None:
        self._database, self._attachments = database, attachments
        self.shown_log = ShownLog(database)
        self.probabilities = ProbabilityRows(database)
        self._has_deleted = False
        self._instances = Instances(database.folder)

    # Reading

    def get(self, owner: str, id: str) -> Conversation:
        for row in self._database.run("conversation", id=id, owner=owner):
            return conversation_of(row)
        raise NotFound("That conversation is not here.")

    def all(self, owner: str) -> list[str]:
        """Returns the ids of an owner's conversations, oldest first."""
        return [row["id"] for row in self._database.run("all_conversations", owner=owner)]

    def branch(self, conversation: Conversation, through: str | None = None) -> list[Node]:
        """Returns the branch on show. If `through` is not on it, returns the newest branch through that message."""
        rows = {row["id"]: row for row in self._database.run("messages", conversation=conversation.id)}
        children: dict[str | None, list[sqlite3.Row]] = defaultdict(list)
        for row in rows.values():
            children[row["parent"]].append(row)
        ids = _way_to(conversation.leaf, rows)
        if through and through not in ids:
            if through not in rows:
                raise NotFound("That message is not here.")
            ids = _way_to(_newest_under(through, rows), rows)
        return [self._among_siblings(rows[id], children[rows[id]["parent"]]) for id in ids]

    def tree(self, conversation: Conversation) -> list[Node]:
        """Returns every message, oldest first."""
        return list(map(self.node_of, self._database.run("messages", conversation=conversation.id)))

    def count_messages(self, conversation: Conversation) -> int:
        """Returns the number of messages on all of its branches."""
        [row] = self._database.run("count_messages", conversation=conversation.id)
        return int(row["count"])

    def shown(self, node: Node) -> Shown | None:
        """Returns what the model received for a reply, or None if the turn did not reach it."""
        return self.shown_log.get(node.id)

    def node_of(self, row: sqlite3.Row) -> Node:
        """Reads a row. A reply whose peekchat has ended is interrupted, whether or not that has been stored yet."""
        is_cut_off = row["status"] == "running" and not self._instances.is_running(row["writer"])
        status: Status = "interrupted" if is_cut_off else row["status"]
        reply = replace(codec.reply_from_json(row["reply"]), status=status) if row["reply"] else None
        content = codec.content_of(codec.parts_from_json(row["parts"]), reply, self._attachments.get_unchecked)
        return Node(content, row["id"], row["parent"], row["created"])

    def _among_siblings(self, row: sqlite3.Row, siblings: list[sqlite3.Row]) -> Node:
        """Returns a row's node, with its siblings' ids and the replies that it is compared with."""
        ids = tuple(sibling["id"] for sibling in siblings)
        node = replace(self.node_of(row), siblings=ids)
        if not node.reply or len(ids) == 1:
            return node
        first = node.reply.compares or node.id
        others = (replace(self.node_of(sibling), siblings=ids) for sibling in siblings)
        compared = tuple(other for other in others if other.reply and first in (other.id, other.reply.compares))
        return replace(node, compared=compared) if len(compared) > 1 else node

    # Writing

    def grow(self, conversation: Conversation, parent: str | None, nodes: Sequence[Node]) -> None:
        """Adds a chain of messages under `parent`, all or none, and puts it on show."""
        chain = []
        for node in nodes:
            chain.append(replace(node, parent=parent, created=None))
            parent = node.id
        with self._database.transaction():
            self.check_not_written_elsewhere(conversation)
            self.add(conversation, chain, leaf=nodes[-1].id)

    def check_not_written_elsewhere(self, conversation: Conversation) -> None:
        """Raises if another peekchat on this data folder is writing a reply in the conversation."""
        for id, writer in self._database.run("running_replies"):
            if id == conversation.id and writer != self._instances.own and self._instances.is_running(writer):
                raise BadInput("Another peekchat is writing a reply here. Wait for it, or press Stop on its page.")

    def mark_interrupted(self) -> None:
        """Stores the end of the replies whose peekchat has ended."""
        for writer in {row["writer"] for row in self._database.run("running_replies")}:
            if not self._instances.is_running(writer):
                self._database.run("mark_interrupted", writer=writer)
        self._instances.forget_ended()

    def add(self, conversation: Conversation, nodes: Sequence[Node], leaf: str, updated: float | None = None) -> None:
        """Adds nodes, each after its parent, in one transaction. A conversation that has no leaf yet is created."""
        id, expires = conversation.id, conversation.expires
        with self._database.transaction():
            if conversation.leaf is None:
                heading = {"owner": conversation.owner, "title": conversation.title, "pinned": conversation.pinned}
                self._database.run(
                    "add_conversation", id=id, expires=expires, words=searchable(conversation.title), **heading
                )
            for node in nodes:
                self._add_node(id, node)
            settings = json.dumps(conversation.settings)
            self._database.run(
                "touch_conversation", id=id, leaf=leaf, settings=settings, updated=updated, expires=expires
            )

    def _add_node(self, conversation: str, node: Node) -> None:
        place = {"conversation": conversation, "parent": node.parent, "created": node.created}
        writer = self._instances.own if node.reply and node.reply.status == "running" else ""
        self._database.run("add_message", role=node.message.role, writer=writer, **place, **_columns(node))
        self._index(node)
        if node.copy_of:
            self.shown_log.share(node.id, node.copy_of)
            self.probabilities.put(node.id, self.probabilities.get(node.copy_of))
        elif node.reply:
            self.probabilities.put(node.id, node.reply.probabilities)
            if node.reply.shown:
                self.shown_log.put(node.id, node.reply.shown)

    def save_reply(self, node: Node) -> None:
        """Stores a reply as far as it has come."""
        with self._database.transaction():
            self._database.run("save_reply", **_columns(node))
            self._index(node)
            if node.reply and node.reply.status != "running":
                self.probabilities.put(node.id, node.reply.probabilities)

    def _index(self, node: Node) -> None:
        """Makes a node searchable, and notes which files it keeps alive."""
        self._database.run("index_message", id=node.id, words=searchable(node.message.words))
        for part in node.files:
            self._attachments.get_unchecked(part.attachment.id)  # it may have been removed since the draft was read
            self._database.run("note_use", id=node.id, attachment=part.attachment.id)

    def show(self, conversation: Conversation) -> None:
        """Stores which branch is on show, and the settings that go with it."""
        settings = json.dumps(conversation.settings)
        self._database.run("set_leaf", id=conversation.id, leaf=conversation.leaf, settings=settings)

    # Removing

    def delete(self, id: str) -> None:
        """Deletes a conversation, and the files that nothing else uses. It works on a full disk too."""
        delete_rows = partial(self._database.run, "delete_conversation", id=id)
        with self._database.lock:
            files = [row["attachment"] for row in self._database.run("conversation_files", conversation=id)]
            try:
                self._database.delete_with_room(delete_rows)
            except DiskFull:
                self._attachments.remove_bytes_only_in(id)
                self._database.delete_with_room(delete_rows)
        self.note_deletion()
        self._attachments.release(files)

    def note_deletion(self) -> None:
        """Has the next `purge` take the words of deleted messages out of the search index."""
        self._has_deleted = True

    def purge(self) -> None:
        """Rebuilds the search index after a deletion. Until then it only marks the deleted words."""
        if self._has_deleted:
            self._has_deleted = False
            try:
                self._database.run("purge_search")
            except DiskFull:
                self._has_deleted = True

    def expired(self) -> list[str]:
        return [row["id"] for row in self._database.run("expired_conversations")]


def _newest_under(id: str, rows: dict[str, sqlite3.Row]) -> str:
    """Returns the newest of a message and its descendants. `rows` are oldest first, so a parent comes before."""
    family, newest = {id}, id
    for row in rows.values():
        if row["parent"] in family:
            family.add(row["id"])
            newest = row["id"]
    return newest


def _way_to(leaf: str | None, rows: dict[str, sqlite3.Row]) -> list[str]:
    """Returns the ids from the first message down to `leaf`."""
    ids = []
    while leaf is not None and leaf in rows:
        ids.append(leaf)
        leaf = rows[leaf]["parent"]
    return ids[::-1]


def _columns(node: Node) -> dict[str, str | None]:
    columns = {"id": node.id, "parts": codec.parts_to_json(node.content.parts), "status": None, "reply": None}
    if node.reply:
        fields = codec.reply_fields(node.reply)
        columns["status"] = fields.pop("status")
        columns["reply"] = json.dumps(fields)
    return columns
