"""What a model receives of an attachment, and where a reply points in it."""

import math
from dataclasses import dataclass

from messages.parts import WHOLE, Kind, Pick, Region, Size, Speech, View

SHRUNK = 0.5
"""The scale under which the user is warned."""


@dataclass(frozen=True, slots=True)
class Shot:
    """One picture that reaches the model: a photo, a slice of one, a frame or a page."""

    source: Size
    """The original's pixels inside `region`."""
    received: Size
    rows: int = 1
    columns: int = 1
    overview: bool = False
    """Whether a one-tile copy of the whole goes with the tiles."""
    region: Region = WHOLE
    """Reaches past 1 where a thin picture was padded."""
    time: float | None = None
    page: int | None = None
    arranged: bool = True
    """False for a model whose grid is not known. Its tiles are then put in one row."""
    picture: int | None = None
    """Which of an Office page's pictures this is, from 1."""

    @property
    def scale(self) -> float:
        """Received size over original size, along the side that lost most."""
        across, down = self.received[0] / self.source[0], self.received[1] / self.source[1]
        return min(across, down) if self.arranged else math.sqrt(across * down)


@dataclass(frozen=True, slots=True)
class Seen:
    """What one model receives for one media part."""

    name: str
    kind: Kind
    width: int = 0
    height: int = 0
    tokens: int = 0
    shots: tuple[Shot, ...] = ()
    speech: tuple[Speech, ...] = ()
    text: str = ""
    """A text file's content, or a PDF's text layer, as far as it is sent."""
    summary: str = ""
    """What was chosen, such as "8 frames from 0:00 to 0:30"."""
    warnings: tuple[str, ...] = ()
    """A few words each, for a chip: shrunk to less than half, pages or frames left out."""
    notices: tuple[str, ...] = ()
    """A sentence for each thing that the model does not get."""
    attachment: str = ""
    """The attachment's id in the store."""
    view: View = View()
    accompanied: bool = False
    """Whether its message has other pictures, which makes some models take it smaller."""
    unit: str = ""
    """What a document's pages are called: "page", "slide" or "sheet"."""
    pages: tuple[int, ...] = ()
    """The numbers of those that the model gets, as pictures or as text."""
    picks: tuple[Pick, ...] = ()
    """What the question chose and the model gets, in the file's order."""
    is_addition: bool = False
    """Whether it is more of an earlier message's file, added for a follow-up."""

    @property
    def scale(self) -> float:
        """That of the shot that was shrunk most."""
        return min((shot.scale for shot in self.shots), default=1.0)

    @property
    def is_shrunk(self) -> bool:
        return self.scale < SHRUNK


@dataclass(frozen=True, slots=True)
class Mark:
    """A box (x1, y1, x2, y2) or a point (x, y) from a reply, in the pixels of the upright original."""

    label: str
    pixels: tuple[int, ...]
    name: str
    size: Size
    attachment: str = ""
    page: int | None = None
    picture: int | None = None
    """Which of an Office page's pictures it is on, from 1. The pixels are then that picture's."""
