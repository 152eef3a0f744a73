"""The calls of the presets dialog."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from chat.presets import Presets
from prompts.presets import Preset, named
from ui.calls.call import Body, Call
from ui.calls.forms import Forms, WithSettings
from ui.language import translate_message


class SaveBody(WithSettings):
    """The JSON schema in its settings is saved with the prompt."""

    name: str
    text: str
    replaces: bool = False
    """Whether a preset of the same name may be replaced."""


class DeleteBody(Body):
    name: str


def _translated(built_in: Preset) -> Preset:
    return replace(built_in, title=translate_message(built_in.title), prompt=translate_message(built_in.prompt))


@dataclass(frozen=True, slots=True)
class PresetCalls:
    """Reads the dialog's bodies, and passes them to `Presets`."""

    _forms: Forms
    _presets: Presets

    @property
    def calls(self) -> list[Call[Any]]:
        return [
            Call("presets", Body, self.offered),
            Call("preset-save", SaveBody, self.save),
            Call("preset-delete", DeleteBody, self.delete),
        ]

    def offered(self, owner: str, body: Body) -> list[dict[str, Any]]:
        return [asdict(_translated(preset) if preset.title else preset) for preset in self._presets.offered(owner)]

    def save(self, owner: str, body: SaveBody) -> str | None:
        """Saves the preset and returns None, or returns the name of the one that it would replace."""
        taken = named(" ".join(body.name.split()), self._presets.own(owner))
        if taken and not body.replaces:
            return taken.name
        self._presets.save(owner, body.name, body.text, self._forms.reply_settings(body).json_schema)
        return None

    def delete(self, owner: str, body: DeleteBody) -> None:
        self._presets.delete(owner, body.name)
