"""A message is a role and its parts, in the order the user put them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Kind = Literal["image", "video", "audio", "document", "text"]
Detail = Literal["auto", "low", "high"]
Role = Literal["system", "user", "assistant"]
Size = tuple[int, int]
"""Width and height in pixels."""
Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the upright picture."""

WHOLE: Region = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True, slots=True)
class Attachment:
    """A measured file. Attachments with the same content are equal, so they share cached work."""

    sha256: str
    name: str = field(compare=False)
    path: Path = field(compare=False)
    kind: Kind
    format: str
    """Pillow's name for a picture format, FFmpeg's for a container, "PDF", or a text encoding."""
    width: int = 0
    height: int = 0
    duration: float = 0.0
    pages: int = 0
    has_sound: bool = False
    id: str = field(default="", compare=False)
    """The opaque id that its owner's browser knows it by. Empty outside the store."""

    @property
    def public(self) -> dict[str, object]:
        """What its owner's browser is told."""
        names = ("id", "name", "kind", "width", "height", "duration", "pages", "has_sound")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, slots=True)
class View:
    """What of an attachment to show, in terms of no particular model. None leaves the choice to the planner."""

    detail: Detail = "auto"
    max_pixels: int | None = None
    crop: Region | None = None
    start: float = 0.0
    """Seconds from the first frame shown."""
    end: float | None = None
    frames: int | None = None
    fps: float | None = None
    sampling: Literal["even", "scenes"] = "even"
    pages: str = ""
    """As a print dialog takes them: "1-3, 7"."""
    soundtrack: bool | None = None


@dataclass(frozen=True, slots=True)
class Speech:
    """Words heard from `start` seconds on."""

    start: float
    text: str


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Media:
    attachment: Attachment
    view: View = View()
    speech: tuple[Speech, ...] | None = None
    """The transcript, for a model that cannot hear. None when none was made."""

    @property
    def span(self) -> tuple[float, float]:
        """The seconds of a video or sound that the view keeps."""
        duration = self.attachment.duration
        return self.view.start, min(self.view.end or duration, duration)


Part = Text | Media


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def words(self) -> str:
        """The text, with each file's name in its place."""
        return "".join(part.text if isinstance(part, Text) else f" {part.attachment.name} " for part in self.parts)

    @property
    def media(self) -> tuple[Media, ...]:
        return tuple(part for part in self.parts if isinstance(part, Media))
