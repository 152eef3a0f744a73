"""Reads what the page's forms hold, the settings panel and the composer, into the types that `chat/` takes."""

from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter

from chat.turn_settings import TurnSettings
from chat.uploads import Uploads
from messages.parts import Media, Message, Part, Text, View
from settings.reading import read_reply_settings
from settings.reply import ReplySettings
from settings.server import ServerSettings
from turns.loaded_models import LoadedModels
from ui.calls.call import Body
from ui.settings_panel import from_box

_VIEW = TypeAdapter(View)

PanelValues = dict[str, str | bool]
"""What the settings panel holds, by the name of the setting. The model is among them."""


class WithSettings(Body):
    settings: PanelValues = {}


class TurnBody(WithSettings):
    """The body of a call that starts a turn."""

    conversation: str | None = None
    """None begins a new one."""
    draw: bool = False
    shows_confidence: bool = False


class DraftPart(Body):
    """Words, or the id of an upload."""

    text: str = ""
    media: str | None = None
    view: dict[str, Any] = {}
    """Only what the user changed."""


class DraftBody(TurnBody):
    parts: list[DraftPart] = []


@dataclass(frozen=True, slots=True)
class Forms:
    """Checks a body's settings and draft. A setting that a body leaves out has the server's default."""

    _settings: ServerSettings
    _models: LoadedModels
    _uploads: Uploads

    def reply_settings(self, body: WithSettings) -> ReplySettings:
        known = (name for name in body.settings if name in ReplySettings.model_fields)
        chosen = {name: from_box(name, body.settings[name]) for name in known}
        reply = read_reply_settings(self._settings.default_reply, chosen)
        self._settings.check_system(reply.system, "Reload the page.")
        return reply.model_copy(update=self._settings.locked)

    def model(self, body: WithSettings) -> str:
        return self._models.resolve(str(body.settings.get("model", "")))

    def turn_settings(self, owner: str, body: TurnBody) -> TurnSettings:
        model, reply = self.model(body), self.reply_settings(body)
        return TurnSettings(owner, body.conversation, model, reply, body.draw, body.shows_confidence)

    def draft(self, owner: str, body: DraftBody) -> Message:
        default_view = asdict(self._settings.view_for(self.reply_settings(body)))

        def read(part: DraftPart) -> Part:
            if not part.media:
                return Text(part.text)
            return Media(self._uploads.get(owner, part.media), _VIEW.validate_python(default_view | part.view))

        return Message("user", tuple(map(read, body.parts)))
