"""What a visitor can do with their conversations. Every id that comes in is checked against its owner."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from chat.batch.desk import Desk
from chat.hearing import Hearing
from chat.jobs import Job
from chat.library import Library
from chat.models import Models
from chat.turn import Request, Turns
from chat.warming import Warming
from media.views import check_view
from messages.errors import BadInput, NotFound
from messages.events import Cut, Progress, Shown
from messages.parts import Media, Message, Text
from messages.reply import Reply
from settings import Settings
from store.attachments import Attachments
from store.batches import BatchRows
from store.conversations import Conversation, Conversations, Node, new_id
from store.database import Database

REMEMBERED = (
    *("system", "temperature", "top_p", "repetition_penalty", "seed", "max_tokens"),
    *("detail", "thinking", "thinking_budget", "prefill", "json_schema", "guidance"),
)
"""The settings that a visitor chooses, and that a conversation keeps."""
_TITLE_LENGTH = 60


@dataclass(frozen=True, slots=True)
class Asking:
    """Who asks, in which conversation (None for a new one), of which model, and with what settings."""

    owner: str
    conversation: str | None
    model: str
    settings: Settings
    draw: bool = False


class Chat:
    def __init__(self, settings: Settings, models: Models) -> None:
        database = Database(settings.data_folder / "peekchat.db")
        attachments = Attachments(database, settings.data_folder)
        self.settings, self.models = settings, models
        self.library = Library(attachments, settings.limits)
        self.store = Conversations(database, attachments)
        self.turns = Turns(models, Hearing(settings, attachments))
        self.batches = Desk(BatchRows(database), self.library, self.turns)
        self.warming = Warming(models)
        self._jobs: dict[str, Job] = {}
        self._starting = threading.RLock()

    # Reading

    def branch(self, owner: str, conversation: str | None) -> list[Node]:
        """The messages on show, with a reply in progress as it stands."""
        if conversation is None:
            return []
        job = self.job(owner, conversation)
        nodes = self.store.branch(self.store.get(owner, conversation))
        if job and nodes[-1].id == job.node.id:
            nodes[-1] = replace(job.node, siblings=nodes[-1].siblings)
        return nodes

    def job(self, owner: str, conversation: str) -> Job | None:
        job = self._jobs.get(self.store.get(owner, conversation).id)
        return job if job and job.running else None

    def shown(self, owner: str, conversation: str, reply: str) -> tuple[Node, Shown | None]:
        nodes = self.branch(owner, conversation)
        node = nodes[_place(nodes, reply)]
        return node, self.store.shown(node)

    # Writing. Each returns the conversation's id.

    def send(self, asking: Asking, message: Message) -> str:
        self.check(message)
        self.warming.sent(asking.owner, message)
        with self._starting:
            return self._answer(asking, self.branch(asking.owner, asking.conversation), [Node(message)])

    def retry(self, asking: Asking, reply: str, *, carry_on: bool = False) -> str:
        """Adds a sibling. With `carry_on`, it starts with the text that this reply had reached."""
        with self._starting:
            nodes = self.branch(asking.owner, asking.conversation)
            at = _place(nodes, reply)
            old = nodes[at].reply
            if old is None:
                raise BadInput("Only a reply can be tried again.")
            return self._answer(replace(asking, draw=old.drawn), nodes[:at], [], old if carry_on else None)

    def revise(self, asking: Asking, message: str, index: int, part: Media | None) -> str:
        """Changes or removes the message's `index`th file on a new branch, and asks the last question again."""
        with self._starting:
            nodes = self.branch(asking.owner, asking.conversation)
            at = _place(nodes, message)
            old = nodes[at].message
            places = [place for place, one in enumerate(old.parts) if isinstance(one, Media)]
            if old.role != "user" or not 0 <= index < len(places):
                raise NotFound("That file is not in the message.")
            parts = (*old.parts[: places[index]], *([part] if part else []), *old.parts[places[index] + 1 :])
            self.check(revised := Message("user", parts))
            # What had to be cut on the old branch may fit on this one.
            copies = [
                replace(node, id=new_id(), copy_of=node.id, reply=node.reply and replace(node.reply, cut=Cut()))
                for node in nodes[at + 1 : -1]
            ]
            return self._answer(asking, nodes[:at], [Node(revised), *copies])

    def switch(self, owner: str, conversation: str, message: str) -> None:
        with self._starting:
            self._check_idle(owner, conversation)
            self.store.show(self.store.get(owner, conversation), message)

    def stop(self, owner: str, conversation: str) -> None:
        if job := self.job(owner, conversation):
            job.stop()

    def close(self) -> None:
        """Keeps the replies in progress as far as they have got."""
        self.warming.close()
        for owner in list(self.batches.runs):
            self.batches.stop(owner)
        jobs = list(self._jobs.values())
        for job in jobs:
            job.stop()
        for job in jobs:
            job.wait(2)

    def check(self, message: Message) -> None:
        if not message.media and not message.text.strip():
            raise BadInput("The message would be empty. Write something, or attach a file.")
        self.library.limits.check_files(len(message.media))
        for part in message.media:
            check_view(part)

    def _check_idle(self, owner: str, conversation: str | None) -> None:
        if conversation and self.job(owner, conversation):
            raise BadInput("A reply is still being written. Wait for it, or press Stop.")

    def _answer(self, asking: Asking, kept: list[Node], new: list[Node], carried: Reply | None = None) -> str:
        self._check_idle(asking.owner, asking.conversation)
        request = request_for(asking, [*kept, *new])
        if carried:
            request = replace(request, options=replace(request.options, prefill=carried.text))
        reply = Reply(
            model=asking.model,
            text="" if asking.draw else request.options.prefill,
            reasoning=carried.reasoning if carried and carried.text else "",
            drawn=asking.draw,
            structured=bool(request.options.json_schema),
            cut=request.cut,
            progress=Progress("Preparing"),
        )
        node = Node(Message("assistant", (Text(reply.text),)), reply)
        if asking.conversation:
            conversation = self.store.get(asking.owner, asking.conversation)
        else:
            conversation = Conversation(new_id(), asking.owner, _title(new[0].message))
        conversation = replace(conversation, settings=asking.settings.model_dump(include=set(REMEMBERED)))
        self.store.grow(conversation, kept[-1].id if kept else None, [*new, node])
        job = Job(node, reply, self.store, partial(self.library.add_drawing, asking.owner))
        self._jobs = {id: one for id, one in self._jobs.items() if one.running} | {conversation.id: job}
        job.start(self.turns, request)
        return conversation.id


def request_for(asking: Asking, nodes: Sequence[Node]) -> Request:
    history = []
    for node in nodes:
        if node.reply and node.message.media:
            # No model takes a picture in its own turn, so a drawing comes back as if the user had attached it.
            history += [Message("assistant", (Text("Here is the picture."),)), Message("user", node.message.media)]
        elif node.message.media or node.message.text:
            history.append(node.message)
    options = replace(asking.settings.options, owner=asking.owner, draw=asking.draw)
    previous = next((node.reply for node in reversed(nodes) if node.reply), None)
    return Request(asking.model, history, options, asking.settings.system, previous)


def _place(nodes: Sequence[Node], id: str) -> int:
    for at, node in enumerate(nodes):
        if node.id == id:
            return at
    raise NotFound("That message is not on the branch on show. Reload the page.")


def _title(message: Message) -> str:
    words = "".join(part.text if isinstance(part, Text) else f" {part.attachment.name} " for part in message.parts)
    title = " ".join((message.text if len(message.media) == 1 and message.text.strip() else words).split())
    return title if len(title) <= _TITLE_LENGTH else title[: _TITLE_LENGTH - 1] + "…"
