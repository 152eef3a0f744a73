"""Reads an owner's conversations, with any reply in progress as it stands. Each id is checked against its owner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from chat.replies import RunningReplies, RunningReply
from messages.conversation import Conversation, Node
from messages.errors import NotFound
from messages.events import Shown
from messages.probabilities import Probabilities
from store.conversations import Conversations

Branch = tuple[Conversation, list[Node]]
"""A conversation, and the messages on show in it."""


@dataclass(frozen=True, slots=True)
class Branches:
    """The reading side of conversations. `Chat` is the writing side."""

    _store: Conversations
    _replies: RunningReplies

    def conversation(self, owner: str, id: str) -> Conversation:
        return self._store.get(owner, id)

    def ids(self, owner: str) -> list[str]:
        """Returns the ids of an owner's conversations, oldest first."""
        return self._store.all(owner)

    def nodes(self, owner: str, conversation: str | None, through: str | None = None) -> list[Node]:
        """Returns the messages on show, or those of the branch that goes `through` another message."""
        if conversation is None:
            return []
        newer = self._replies.latest(conversation)
        nodes = self._store.branch(self._store.get(owner, conversation), through)
        return [replace(node, content=newer.content) if newer and node.id == newer.id else node for node in nodes]

    def up_to(self, owner: str, conversation: str | None, message: str) -> list[Node]:
        """Returns the messages from the first down to this one."""
        nodes = self.nodes(owner, conversation, message)
        return nodes[: index_of(nodes, message) + 1]

    def node(self, owner: str, conversation: str, message: str) -> Node:
        return self.up_to(owner, conversation, message)[-1]

    def shown(self, node: Node) -> Shown | None:
        """Returns what the model received for a reply, or None if the turn did not reach it."""
        return self._store.shown(node)

    def probabilities(self, node: Node) -> Probabilities:
        """Returns those of a reply's tokens. A reply that was edited, or whose engine gave none, has none."""
        return self._store.probabilities.get(node.id)

    def running(self, owner: str, conversation: str) -> RunningReply | None:
        """Returns the reply that is being written, if there is one."""
        return self._replies.running(self._store.get(owner, conversation).id)

    def count_messages(self, conversation: Conversation) -> int:
        """Returns the number of messages on all of its branches."""
        return self._store.count_messages(conversation)


def index_of(nodes: Sequence[Node], id: str) -> int:
    for index, node in enumerate(nodes):
        if node.id == id:
            return index
    raise NotFound("That message is not here. Reload the page.")
