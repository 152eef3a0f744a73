"""The calls that open a conversation and add to it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from chat.history import History
from chat.service import Chat
from messages.errors import PeekError
from ui.calls.call import Call, InConversation
from ui.calls.forms import DraftBody, Forms, PanelValues, TurnBody
from ui.calls.opened import Opened, Opener, WithKnown


class OpenBody(WithKnown):
    conversation: str | None = None
    latest: bool = False
    """Whether no conversation means the one that was opened last, rather than a new one."""
    chosen: bool = False
    """Whether the user opened it, rather than the page refreshing it."""
    message: str = ""
    """A message to look at, which may be on another branch. The conversation's own branch stays as it is."""
    with_drafts: bool = False


class SendBody(DraftBody, WithKnown):
    message: str = ""
    """The last message that the sender has on show."""


class EditBody(DraftBody, WithKnown):
    message: str


class ReviseBody(DraftBody, WithKnown):
    """Changes one file of a sent message. `parts` holds the changed file, or nothing if it is removed."""

    message: str
    index: int = Field(0, ge=0)
    """Which of the message's files."""
    leaf: str = ""
    """The last message that the sender has on show."""


class RetryBody(TurnBody, WithKnown):
    message: str


class CompareBody(RetryBody):
    changes: PanelValues = {}
    """What the new reply has differently."""


class BranchBody(RetryBody):
    """Names one alternative of one of a reply's tokens, each by its place."""

    token: int
    alternative: int


class SwitchBody(InConversation, WithKnown):
    message: str


@dataclass(frozen=True, slots=True)
class ConversationCalls:
    """Reads each body, passes it to `Chat`, and answers with the conversation as it then stands."""

    _forms: Forms
    _opener: Opener
    _chat: Chat
    _history: History

    @property
    def calls(self) -> list[Call[Any]]:
        return [
            Call("open", OpenBody, self.open),
            Call("send", SendBody, self.send),
            Call("edit", EditBody, self.edit),
            Call("revise", ReviseBody, self.revise),
            Call("retry", RetryBody, self.retry),
            Call("continue", RetryBody, self.carry_on),
            Call("compare", CompareBody, self.compare),
            Call("branch", BranchBody, self.branch),
            Call("switch", SwitchBody, self.switch),
            Call("stop", InConversation, self.stop),
            Call("delete", InConversation, self.delete),
        ]

    def open(self, owner: str, body: OpenBody) -> Opened:
        id = body.conversation or (self._history.last_opened(owner) if body.latest else None)
        if id and body.chosen:
            with suppress(PeekError):  # this writes, and a full disk must not keep anyone from reading
                self._history.mark_opened(owner, id)
        opened = self._opener.opened(owner, id, body.known, through=body.message)
        return opened | self._opener.drafts(owner, id) if body.with_drafts else opened

    def send(self, owner: str, body: SendBody) -> Opened:
        id = self._chat.send(self._forms.turn_settings(owner, body), self._forms.draft(owner, body), body.message)
        return self._opener.opened(owner, id, body.known)

    def edit(self, owner: str, body: EditBody) -> Opened:
        id = self._chat.edit(self._forms.turn_settings(owner, body), body.message, self._forms.draft(owner, body))
        return self._opener.opened(owner, id, body.known)

    def revise(self, owner: str, body: ReviseBody) -> Opened:
        part = next(iter(self._forms.draft(owner, body).media), None)
        id = self._chat.revise(self._forms.turn_settings(owner, body), body.message, body.index, part, body.leaf)
        return self._opener.opened(owner, id, body.known)

    def retry(self, owner: str, body: RetryBody) -> Opened:
        id = self._chat.retry(self._forms.turn_settings(owner, body), body.message)
        return self._opener.opened(owner, id, body.known)

    def carry_on(self, owner: str, body: RetryBody) -> Opened:
        id = self._chat.retry(self._forms.turn_settings(owner, body), body.message, carry_on=True)
        return self._opener.opened(owner, id, body.known)

    def compare(self, owner: str, body: CompareBody) -> Opened:
        changed = body.model_copy(update={"settings": body.settings | body.changes})
        id = self._chat.compare(self._forms.turn_settings(owner, changed), body.message)
        return self._opener.opened(owner, id, body.known)

    def branch(self, owner: str, body: BranchBody) -> Opened:
        turn_settings = self._forms.turn_settings(owner, body)
        id = self._chat.take_alternative(turn_settings, body.message, body.token, body.alternative)
        return self._opener.opened(owner, id, body.known)

    def switch(self, owner: str, body: SwitchBody) -> Opened:
        self._chat.switch(owner, body.conversation, body.message)
        return self._opener.opened(owner, body.conversation, body.known)

    def stop(self, owner: str, body: InConversation) -> None:
        self._chat.stop(owner, body.conversation)

    def delete(self, owner: str, body: InConversation) -> None:
        self._chat.delete(owner, body.conversation)
