"""Replies that are being written into conversations. Each outlives its request, so that a reload picks it up again."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from chat import probabilities
from messages import events
from messages.conversation import Node
from messages.errors import PeekError, first_line
from messages.reply import Reply
from store.conversations import Conversations
from turns.handle import Turn

log = logging.getLogger(__name__)

_SAVE_EVERY = 1.0


class RunningReply:
    """Copies a turn's reply into the store, in a thread of its own, so that the model never waits for the disk.

    It counts as running until its end is stored. Whoever sees it end can then read it from the store.
    """

    def __init__(self, node: Node, turn: Turn, store: Conversations, on_failure: Callable[[], None] | None) -> None:
        self._node, self._turn, self._store, self._on_failure = node, turn, store, on_failure
        self._final: Reply | None = None
        self._steps: list[events.Logprobs] = []
        self._ended = threading.Event()
        self._is_unsaved = False
        """It has ended, but the store could not be told. Until it can, this is the only true copy."""
        threading.Thread(target=self._follow, name="reply", daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self._final is None

    @property
    def is_ahead_of_store(self) -> bool:
        return self.is_running or self._is_unsaved

    @property
    def node(self) -> Node:
        """The reply as it stands."""
        return replace(self._node, content=self._final or replace(self._turn.reply, status="running"))

    def stop(self) -> None:
        """Stops the turn, and returns when what it had written is stored."""
        self._turn.cancel()
        self.wait()

    def wait(self) -> None:
        self._ended.wait()

    def save_again(self) -> None:
        """Stores an end that could not be stored before. Raises if it still cannot."""
        if self._is_unsaved and not self.is_running:
            self._store.save_reply(self.node)
            self._is_unsaved = False

    def _follow(self) -> None:
        try:
            self._save_as_it_grows()
            final = self._with_probabilities(self._turn.reply)
            self._store.save_reply(replace(self._node, content=final))
            if self._on_failure and final.status == "failed":
                self._on_failure()
            self._final = final
        except Exception as error:
            log.error("A reply could not be saved: %s", error)
            failure = events.Failed(first_line(error))
            self._turn.cancel(failure)
            self._is_unsaved = True
            self._final = self._turn.reply.after(failure)
        finally:
            self._ended.set()

    def _with_probabilities(self, reply: Reply) -> Reply:
        assert self._node.reply
        return replace(reply, probabilities=probabilities.placed(self._steps, self._node.reply, reply))

    def _save_as_it_grows(self) -> None:
        """Saves new text once a second. A turn that only waits in line writes nothing."""
        saved_parts, saved_at = self._node.content.parts, time.monotonic()
        for event in self._turn.events():
            if isinstance(event, events.Shown):
                self._store.shown_log.put(self._node.id, event)
            elif isinstance(event, events.Logprobs):
                self._steps.append(event)
            elif self._turn.reply.parts != saved_parts and time.monotonic() - saved_at > _SAVE_EVERY:
                node = self.node
                self._store.save_reply(node)
                saved_parts, saved_at = node.content.parts, time.monotonic()


class RunningReplies:
    """The reply that each conversation is waiting for, if any."""

    def __init__(self, store: Conversations) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._latest: dict[str, RunningReply] = {}

    def add(self, conversation: str, node: Node, turn: Turn, on_failure: Callable[[], None] | None = None) -> None:
        """Starts to store a turn's reply. If the turn fails, `on_failure` is called before anyone sees it end."""
        reply = RunningReply(node, turn, self._store, on_failure)
        with self._lock:
            self._latest[conversation] = reply

    def running(self, conversation: str) -> RunningReply | None:
        reply = self._latest.get(conversation)
        return reply if reply and reply.is_running else None

    def latest(self, conversation: str) -> Node | None:
        """Returns a conversation's newest reply as it stands, if the store may be behind it."""
        reply = self._latest.get(conversation)
        return reply.node if reply and reply.is_ahead_of_store else None

    def save_again(self, conversation: str) -> None:
        """Stores a conversation's last reply, if that failed before. Raises if it fails again."""
        if reply := self._latest.get(conversation):
            reply.save_again()

    def tidy(self) -> None:
        """Tries again to store the replies that could not be, and forgets those that are stored."""
        for conversation, reply in list(self._latest.items()):
            if not reply.is_running:
                with suppress(PeekError):
                    reply.save_again()
                    with self._lock:
                        if self._latest.get(conversation) is reply:
                            del self._latest[conversation]

    def wait(self) -> None:
        """Waits until every reply has ended."""
        for reply in list(self._latest.values()):
            reply.wait()
