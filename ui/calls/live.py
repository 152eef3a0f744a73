"""The Live tab's calls."""

import base64
from dataclasses import dataclass
from typing import Any

from chat.live import LIFETIME_SECONDS, Live
from messages.errors import BadInput
from ui.calls.call import Body, Call
from ui.calls.forms import Forms, TurnBody
from ui.calls.opened import Opened, Opener, WithKnown
from ui.language import translate_message


class LookBody(TurnBody):
    frame: str
    """A JPEG, in base64."""
    text: str
    """The question."""


class MomentBody(Body):
    message: str
    """The moment's id."""


class KeepBody(MomentBody, WithKnown):
    conversation: str | None = None


@dataclass(frozen=True, slots=True)
class LiveCalls:
    """Reads the tab's bodies, and passes them to `Live`."""

    _forms: Forms
    _opener: Opener
    _live: Live

    @property
    def calls(self) -> list[Call[Any]]:
        return [
            Call("live-look", LookBody, self.look),
            Call("live-answer", MomentBody, self.answer),
            Call("live-stop", Body, self.stop),
            Call("live-keep", KeepBody, self.keep),
        ]

    def look(self, owner: str, body: LookBody) -> str:
        """Starts to answer a frame, and returns the moment's id."""
        try:
            frame = base64.b64decode(body.frame)
        except ValueError:
            raise BadInput("The frame is not base64.") from None
        return self._live.look(self._forms.turn_settings(owner, body), frame, body.text).id

    def answer(self, owner: str, body: MomentBody) -> dict[str, Any]:
        """Returns a moment's answer as it stands."""
        reply = self._live.moment(owner, body.message).turn.reply
        progress = reply.progress.label if reply.progress else ""
        return {
            "text": reply.text,
            "status": reply.status,
            "error": translate_message(reply.error),
            "progress": translate_message(progress),
            "lifetime": LIFETIME_SECONDS,
        }

    def stop(self, owner: str, body: Body) -> None:
        self._live.stop(owner)

    def keep(self, owner: str, body: KeepBody) -> Opened:
        return self._opener.opened(owner, self._live.keep(owner, body.conversation, body.message), body.known)
