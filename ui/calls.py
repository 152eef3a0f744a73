"""What the page's scripts can ask for. The browser sends text and opaque ids, and `chat/` checks each id."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter

from chat import foresight
from chat.service import REMEMBERED, Asking, Chat
from messages.parts import Media, Message, Text, View
from settings import Settings, read_settings
from ui import transcript
from ui.rendering import render
from ui.settings_panel import from_box

_HISTORY_LENGTH = 200
_VIEW = TypeAdapter(View)


class DraftPart(BaseModel):
    text: str = ""
    media: str | None = None
    view: dict[str, Any] = {}
    """Only what the user changed."""


class Arguments(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    conversation: str | None = None
    latest: bool = False
    message: str = ""
    index: int = 0
    parts: list[DraftPart] = []
    draw: bool = False
    accompanied: bool = False
    settings: dict[str, str | bool] = {}
    """What the settings panel holds."""


@dataclass(frozen=True, slots=True)
class Call:
    chat: Chat
    owner: str
    arguments: Arguments

    @property
    def conversation(self) -> str:
        return self.arguments.conversation or ""

    @property
    def settings(self) -> Settings:
        chosen = {name: from_box(name, value) for name, value in self.arguments.settings.items() if name in REMEMBERED}
        return read_settings(self.chat.settings.model_dump() | chosen, as_flags=False)

    @property
    def asking(self) -> Asking:
        model = self.chat.models.resolve(str(self.arguments.settings.get("model", "")))
        return Asking(self.owner, self.arguments.conversation, model, self.settings, self.arguments.draw)

    @property
    def draft(self) -> Message:
        default = asdict(self.settings.view)
        parts = [
            Media(self.chat.library.get(self.owner, part.media), _VIEW.validate_python(default | part.view))
            if part.media
            else Text(part.text)
            for part in self.arguments.parts
        ]
        return Message("user", tuple(parts))


def _opened(call: Call, conversation: str | None) -> dict[str, Any]:
    recent = call.chat.store.recent(call.owner, _HISTORY_LENGTH)
    if conversation is None and call.arguments.latest and recent:
        conversation = recent[0].id
    history = [{"id": one.id, "title": one.title} for one in recent]
    return {
        "conversation": conversation,
        "history": history,
        **transcript.snapshot(call.chat, call.owner, conversation),
    }


def _revise(call: Call) -> dict[str, Any]:
    part = next(iter(call.draft.media), None)
    return _opened(call, call.chat.revise(call.asking, call.arguments.message, call.arguments.index, part))


def _switch(call: Call) -> dict[str, Any]:
    call.chat.switch(call.owner, call.conversation, call.arguments.message)
    return _opened(call, call.conversation)


def _gauge(call: Call) -> dict[str, Any] | None:
    gauge = foresight.gauge(call.chat, call.asking, call.draft)
    if gauge is None:
        return None
    chips = [{"tokens": seen.tokens, "summary": seen.summary, "warnings": seen.warnings} for seen in gauge.seen]
    return asdict(replace(gauge, seen=())) | {"seen": chips}


def _seen(call: Call) -> str:
    node, shown = call.chat.shown(call.owner, call.conversation, call.arguments.message)
    return render("seen", model=node.reply.model if node.reply else "", shown=shown)


def _foresee(call: Call) -> str:
    model, accompanied = call.asking.model, call.arguments.accompanied
    return "".join(
        render("seen_part", model=model, seen=foresight.foresee(call.chat, model, part, accompanied=accompanied))
        for part in call.draft.media[:1]
    )


CALLS: dict[str, Callable[[Call], Any]] = {
    "open": lambda call: _opened(call, call.arguments.conversation),
    "send": lambda call: _opened(call, call.chat.send(call.asking, call.draft)),
    "retry": lambda call: _opened(call, call.chat.retry(call.asking, call.arguments.message)),
    "continue": lambda call: _opened(call, call.chat.retry(call.asking, call.arguments.message, carry_on=True)),
    "stop": lambda call: call.chat.stop(call.owner, call.conversation),
    "revise": _revise,
    "switch": _switch,
    "gauge": _gauge,
    "seen": _seen,
    "foresee": _foresee,
}
