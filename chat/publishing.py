"""Read-only links to a conversation as it stood, and a reader's own copy of one."""

import math
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from chat.branches import index_of
from chat.exports.omissions import missing_files, without_files
from chat.playback import Playback
from media import location
from media.limits import Limits
from media.probe import probe
from messages.conversation import Conversation, Node
from messages.errors import BadInput, NotFound
from messages.parts import Attachment
from store.attachments import Attachments
from store.conversations import Conversations
from store.imports import Imports
from store.links import Link, Links
from store.quotas import Quotas
from store.records import record_of

_NO_LIMITS = Limits(math.inf, math.inf, math.inf, pages=2**31)
"""For a copy of a file that has been let in already."""


@dataclass(frozen=True, slots=True)
class Publishing:
    """What an owner does with a link, and what anyone who has its token can do."""

    _store: Conversations
    _links: Links
    _imports: Imports
    _quotas: Quotas
    _attachments: Attachments
    _playback: Playback

    def link_of(self, owner: str, id: str, leaf: str = "") -> Link | None:
        """Returns a conversation's link. `leaf` is the last message on show, where that is not the stored one."""
        conversation = self._store.get(owner, id)
        return self._links.of(replace(conversation, leaf=leaf or conversation.leaf))

    def publish(self, owner: str, id: str, leaf: str = "") -> None:
        """Publishes the title, and the stored branch or the one that ends at `leaf`. A link keeps its address."""
        conversation = self._store.get(owner, id)
        nodes = self._store.branch(conversation, leaf)
        if leaf:
            nodes = nodes[: index_of(nodes, leaf) + 1]
        if not nodes[-1].reply:
            raise BadInput("A link has to end with a reply.")
        if any(node.reply and node.reply.status == "running" for node in nodes):
            raise BadInput("A reply is still being written. Publish when it is done.")
        self._links.publish(replace(conversation, leaf=nodes[-1].id))

    def revoke(self, owner: str, id: str) -> None:
        self._links.revoke(self._store.get(owner, id))

    def read(self, token: str) -> tuple[Conversation, list[Node]]:
        """Returns the published branch, with no trace of the others."""
        conversation = self._links.conversation(token)
        return conversation, [replace(node, siblings=(), compared=()) for node in self._store.branch(conversation)]

    def file(self, token: str, id: str) -> Attachment:
        """Returns a file, if it is on the published branch. Its bytes may hold a location, and are not for readers."""
        _, nodes = self.read(token)
        for part in (part for node in nodes for part in node.files):
            if part.attachment.id == id:
                return part.attachment
        raise NotFound("That file is not here.")

    def copy(self, owner: str, token: str) -> str:
        """Copies the published branch into a new conversation of the reader's, and returns its id.

        The settings and the stored prompts are left out, as they hold the system prompt, which the link does not show.
        The files are copies without a location.
        """
        conversation, nodes = self.read(token)
        now = time.time()
        conversation = replace(conversation, settings={}, pinned=False, updated=now)
        missing = [file for node in nodes for file in missing_files(node)]
        nodes = [replace(_without_settings(node), created=now) for node in without_files(nodes, missing)]
        record = record_of(conversation, nodes, store=None)
        originals = {part.attachment.id: part.attachment for node in nodes for part in node.files}
        files, size = {}, len(record.model_dump_json())
        self._quotas.check(owner, size)
        with self._attachments.scratch() as scratch:
            try:
                for id, original in originals.items():
                    files[id] = self._without_location(owner, original, scratch.with_name(id))
                    size += files[id].path.stat().st_size
                    self._quotas.check(owner, size)
            except FileNotFoundError:
                raise NotFound("This conversation has just been deleted.") from None
            with self._imports.staging(owner, self._quotas.expiry(owner)) as staging:
                return staging.add(record, files)

    def _without_location(self, reader: str, file: Attachment, target: Path) -> Attachment:
        """Writes a reader's copy of a file, and measures it."""
        name = file.name
        match file.kind:
            case "image":
                name = _with_ending(name, location.write_picture(file, target))
            case "document":
                location.write_document(file, target)
            case "video" | "audio":
                playable = self._playback.playable(reader, file, untagged=True)
                shutil.copyfile(playable.path, target)
                name = _with_ending(name, playable.ending)
            case "text":
                shutil.copyfile(file.path, target)
        return probe(target, _NO_LIMITS, name)


def _with_ending(name: str, ending: str) -> str:
    """Returns a file's name with the ending of the format that it now has."""
    old = PurePosixPath(name).suffix
    return name if old.lower().replace("jpeg", "jpg") == ending else name.removesuffix(old) + ending


def _without_settings(node: Node) -> Node:
    """Returns a node without what the link does not show: a reply's settings, notices and error."""
    if not node.reply:
        return node
    return replace(node, content=replace(node.reply, settings=None, changes=(), notices=(), error=""))
