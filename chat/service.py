"""Adds to conversations: send, retry, compare, edit, switch and delete. Each id is checked against its owner."""

import json
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from chat import comparing, probabilities
from chat.branches import Branches, index_of
from chat.presets import Presets
from chat.replies import RunningReplies
from chat.turn_settings import TurnSettings, request_for
from chat.uploads import Uploads
from media.views import check_view
from messages.conversation import Conversation, Node, new_id
from messages.errors import BadInput, NotFound
from messages.events import Cut, Progress
from messages.parts import Media, Message, text_parts
from messages.reply import Reply
from settings.server import ServerSettings
from store.conversations import Conversations
from store.quotas import Quotas
from store.ratings import RatingRows
from turns.request import Caller, TurnRequest
from turns.runner import TurnRunner
from turns.warming import Warming

_TITLE_LENGTH = 60
_BLANK = Reply()
_SYSTEM_REPLACED = "The system prompt is locked on this server, so this reply has that one and not the conversation's."


class Chat:
    """The writing side of conversations. The methods that add a message return the conversation's id."""

    def __init__(
        self,
        settings: ServerSettings,
        store: Conversations,
        quotas: Quotas,
        replies: RunningReplies,
        uploads: Uploads,
        presets: Presets,
        runner: TurnRunner,
        warming: Warming,
        ratings: RatingRows,
    ) -> None:
        self._settings, self._store, self._quotas, self._replies = settings, store, quotas, replies
        self._uploads, self._presets, self._runner, self._warming = uploads, presets, runner, warming
        self._branches, self._ratings = Branches(store, replies), ratings
        self._locks = WeakValueDictionary[str, AbstractContextManager[object]]()
        self._locks_lock = threading.Lock()

    def send(self, turn_settings: TurnSettings, message: Message, after: str = "") -> str:
        """Adds a question, and starts its reply.

        `after` is the last message that the sender has on show. Another tab may have moved on from it.
        """
        owner, conversation = turn_settings.owner, turn_settings.conversation
        self._check_message(message)
        self._warming.sent(owner, message)
        with self._locked(conversation):
            if after and conversation:
                nodes = self._branches.up_to(owner, conversation, after)
            else:
                nodes = self._branches.nodes(owner, conversation)
            if nodes and not nodes[-1].reply:
                raise BadInput("A message has to follow a reply.")
            return self._store_and_start(turn_settings, nodes, [Node(message)])

    def retry(self, turn_settings: TurnSettings, reply: str, *, carry_on: bool = False) -> str:
        """Answers the same question again. With `carry_on`, the new reply starts with this one's text."""
        with self._locked(turn_settings.conversation):
            *nodes, node = self._branches.up_to(turn_settings.owner, turn_settings.conversation, reply)
            old = _reply_of(node)
            start = Reply(detail=old.detail)
            if carry_on and old.text:
                known = self._branches.probabilities(node)
                start = replace(start, parts=old.parts, choices=old.choices, probabilities=known)
            return self._store_and_start(replace(turn_settings, draw=old.drawn), nodes, [], start)

    def take_alternative(self, turn_settings: TurnSettings, reply: str, token: int, alternative: int) -> str:
        """Answers the same question again, with this reply's text up to a token and then one of its alternatives."""
        with self._locked(turn_settings.conversation):
            *nodes, node = self._branches.up_to(turn_settings.owner, turn_settings.conversation, reply)
            known = self._branches.probabilities(node)
            start = probabilities.with_alternative(_reply_of(node), known, token, alternative)
            return self._store_and_start(replace(turn_settings, draw=False), nodes, [], start)

    def compare(self, turn_settings: TurnSettings, reply: str) -> str:
        """Answers the same question under `turn_settings`, beside a reply.

        The conversation goes on from the new reply. If that fails, it goes back to its old branch and settings.
        """
        owner, conversation = turn_settings.owner, turn_settings.conversation
        with self._locked(conversation):
            *nodes, node = self._branches.up_to(owner, conversation, reply)
            before = self._store.get(owner, conversation or "")
            old = _reply_of(node)
            first = replace(node.compared[0], compared=node.compared) if node.compared else node
            base = comparing.settings_of(first, turn_settings.remembered | before.settings)
            detail = turn_settings.settings.detail
            start = Reply(
                compares=old.compares or node.id,
                changes=comparing.changes(base, turn_settings.remembered),
                detail=detail if detail != base["detail"] else _reply_of(first).detail,
            )
            turn_settings = replace(turn_settings, draw=old.drawn)
            go_back = partial(self._store.show, before)
            return self._store_and_start(turn_settings, nodes, [], start, keep_loaded=old.model, on_failure=go_back)

    def edit(self, turn_settings: TurnSettings, id: str, message: Message) -> str:
        """Puts a message in another's place, on a new branch. An edited question is answered."""
        self._check_message(message)
        with self._locked(turn_settings.conversation):
            *nodes, node = self._branches.up_to(turn_settings.owner, turn_settings.conversation, id)
            if node.reply is None:
                self._warming.sent(turn_settings.owner, message)
                return self._store_and_start(turn_settings, nodes, [Node(message)])
            if message.media:
                raise BadInput("A reply cannot have files.")
            old = node.reply
            reply = Reply(
                old.model,
                "stop",
                text_parts(message.text),
                settings=old.settings,
                edited=True,
                structured=old.structured,
                cut=old.cut,
                choices=old.choices,
                detail=old.detail,
            )
            return self._grow(turn_settings, nodes, [Node(reply)])

    def revise(self, turn_settings: TurnSettings, message: str, index: int, part: Media | None, leaf: str = "") -> str:
        """Changes or removes the message's `index`th file on a new branch, and asks the last question again.

        `leaf` is the last message that the sender has on show.
        """
        with self._locked(turn_settings.conversation):
            nodes = self._branches.nodes(turn_settings.owner, turn_settings.conversation, leaf or message)
            at = index_of(nodes, message)
            revised = _with_file(nodes[at].message, index, part)
            self._check_message(revised)
            copies = map(_copy_for_new_branch, nodes[at + 1 : -1])
            return self._store_and_start(turn_settings, nodes[:at], [Node(revised), *copies])

    def record(self, turn_settings: TurnSettings, message: Message, reply: Reply) -> str:
        """Adds a turn that has already been answered, such as one that Live keeps. It changes no settings."""
        owner, conversation = turn_settings.owner, turn_settings.conversation
        with self._locked(conversation):
            nodes = self._branches.nodes(owner, conversation)
            if conversation:
                settings = self._store.get(owner, conversation).settings
            else:
                settings = self._settings.default_reply.model_dump() | {"model": turn_settings.model}
            return self._grow(turn_settings, nodes, [Node(message), Node(reply)], settings=settings)

    def start_from(self, turn_settings: TurnSettings, message: Message, reply: Reply) -> str:
        """Makes a new conversation of a turn that has already been answered, with that turn's settings."""
        return self._grow(replace(turn_settings, conversation=None), [], [Node(message), Node(reply)])

    def switch(self, owner: str, conversation: str, message: str) -> None:
        """Makes the branch through a message the one that the conversation goes on from.

        Going on from one of several compared replies also takes up its model and settings.
        """
        with self._locked(conversation):
            self._check_idle(owner, conversation)
            stored = self._store.get(owner, conversation)
            nodes = self._branches.nodes(owner, conversation, message)
            node = nodes[index_of(nodes, message)]
            settings = comparing.settings_of(node, stored.settings) if node.compared else stored.settings
            self._store.show(replace(stored, leaf=nodes[-1].id, settings=settings))

    def stop(self, owner: str, conversation: str) -> None:
        """Stops the reply that is being written, and returns when what it had written is stored."""
        with self._locked(conversation):
            if running := self._branches.running(owner, conversation):
                running.stop()
            else:
                self._store.check_not_written_elsewhere(self._store.get(owner, conversation))

    def delete(self, owner: str, conversation: str) -> None:
        self._delete(self._store.get(owner, conversation).id)

    def delete_expired(self) -> None:
        """Deletes the conversations that have expired, but for the branches that end at a rated reply."""
        for conversation in self._store.expired():
            self._delete(conversation, keeps_rated=True)

    def _delete(self, conversation: str, *, keeps_rated: bool = False) -> None:
        with self._locked(conversation):
            if running := self._replies.running(conversation):
                running.stop()
            if not (keeps_rated and self._ratings.trim(conversation)):
                self._store.delete(conversation)

    def _locked(self, conversation: str | None) -> AbstractContextManager[object]:
        """Returns the lock that makes changes to one conversation take turns. A new conversation needs none."""
        if conversation is None:
            return nullcontext()
        with self._locks_lock:
            return self._locks.setdefault(conversation, threading.RLock())

    def _check_message(self, message: Message) -> None:
        if not message.media and not message.text.strip():
            raise BadInput("The message would be empty. Write something, or attach a file.")
        self._settings.limits.check_files(len(message.media))
        for part in message.media:
            check_view(part)

    def _check_idle(self, owner: str, conversation: str | None) -> None:
        if conversation and self._branches.running(owner, conversation):
            raise BadInput("A reply is still being written. Wait for it, or press Stop.")

    def _had_another_system(self, turn_settings: TurnSettings) -> bool:
        """Whether the conversation was imported, or is from before the lock, with a system prompt that is refused."""
        if not turn_settings.conversation:
            return False
        stored = self._store.get(turn_settings.owner, turn_settings.conversation).settings
        return "system" in stored and not self._settings.allows_system(str(stored["system"]))

    def _store_and_start(
        self,
        turn_settings: TurnSettings,
        kept: list[Node],
        new: list[Node],
        start: Reply = _BLANK,
        keep_loaded: str = "",
        on_failure: Callable[[], None] | None = None,
    ) -> str:
        """Stores `new` and an empty reply after `kept`, and starts the turn. The reply begins as `start`."""
        owner = turn_settings.owner
        self._check_idle(owner, turn_settings.conversation)
        request = request_for(self._settings, turn_settings, [*kept, *new], start)
        options = replace(request.options, prefill=start.text or request.options.prefill)
        if turn_settings.shows_confidence or not self._settings.remote:
            options = replace(options, top_logprobs=probabilities.TOP_TOKENS)

        def keep_picture(png: bytes) -> Media:
            return Media(self._uploads.add_bytes(owner, png, "drawing.png"))

        request = replace(request, options=options, keep_loaded=keep_loaded, keep_picture=keep_picture)
        reply = _begun(start, turn_settings, request)
        if self._had_another_system(turn_settings):
            reply = replace(reply, notices=(*reply.notices, _SYSTEM_REPLACED))
        node, id = Node(reply), turn_settings.conversation or new_id()
        # A new conversation is locked here, as another tab can find it as soon as it is stored.
        with self._locked(id), self._runner.starting(Caller("page", owner), request, reply) as turn:
            self._grow(turn_settings, kept, [*new, node], id)
            self._replies.add(id, node, turn, on_failure)
        return id

    def _grow(
        self,
        turn_settings: TurnSettings,
        kept: list[Node],
        new: list[Node],
        id_if_new: str = "",
        settings: dict[str, Any] | None = None,
    ) -> str:
        """Stores `new` after `kept`, and puts that branch on show. The conversation takes `settings`, or the turn's."""
        owner = turn_settings.owner
        if turn_settings.conversation:
            self._check_idle(owner, turn_settings.conversation)
            self._replies.save_again(turn_settings.conversation)
            conversation = self._store.get(owner, turn_settings.conversation)
        else:
            conversation = Conversation(id_if_new or new_id(), owner, _title(new[0].message))
        if settings is None:
            settings = turn_settings.remembered | {"model": turn_settings.model}
        self._quotas.check(owner, len(json.dumps([settings, *(node.message.text for node in new)])))
        conversation = replace(conversation, settings=settings, expires=self._quotas.expiry(owner))
        self._store.grow(conversation, kept[-1].id if kept else None, new)
        self._presets.renew(owner)
        return conversation.id


def _begun(start: Reply, turn_settings: TurnSettings, request: TurnRequest) -> Reply:
    """Returns a reply as it is stored before its turn runs: how it was asked for, and any text it starts with."""
    return replace(
        start,
        model=turn_settings.model,
        parts=() if turn_settings.draw else start.parts or text_parts(request.options.prefill),
        settings=turn_settings.settings.non_default,
        drawn=turn_settings.draw,
        structured=bool(request.options.json_schema) and not turn_settings.draw,
        cut=request.cut,
        progress=Progress("Preparing"),
    )


def _with_file(message: Message, index: int, part: Media | None) -> Message:
    """Returns a question with `part` in place of its `index`th file, or without that file."""
    places = [place for place, one in enumerate(message.parts) if isinstance(one, Media)]
    if message.role != "user" or not 0 <= index < len(places):
        raise NotFound("That file is not in the message.")
    parts = list(message.parts)
    parts[places[index] : places[index] + 1] = [part] if part else []
    return Message("user", tuple(parts))


def _copy_for_new_branch(node: Node) -> Node:
    """Copies a node, less its cut, choices and detail: what was cut may fit now, and a new view must hold."""
    content = node.content
    if node.reply:
        content = replace(node.reply, cut=Cut(), choices=None, detail=None, compares="", outdated=True)
    return replace(node, id=new_id(), copy_of=node.id, content=content)


def _reply_of(node: Node) -> Reply:
    if node.reply is None:
        raise BadInput("That is not a reply.")
    return node.reply


def _title(message: Message) -> str:
    """Makes a conversation's title from its first message. A lone file is named only if no words came with it."""
    words = message.text if len(message.media) == 1 and message.text.strip() else message.words
    title = " ".join(words.split())
    return title if len(title) <= _TITLE_LENGTH else title[: _TITLE_LENGTH - 1] + "…"
