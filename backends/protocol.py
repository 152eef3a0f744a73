"""The contract between `turns/` and a model backend: a planner, optional weights, and a stream of events."""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from backends.planning.planner import Planner
from messages.events import Event, Progress
from messages.options import Capabilities, Options
from messages.parts import Message
from prompts.native import Native

Report = Callable[[Progress], None]


@dataclass(frozen=True, slots=True)
class Rendered:
    """A conversation in a model's own format."""

    native: Native
    prompt: str
    """Before placeholders expand."""
    input_ids: list[int]
    """Empty for a remote engine."""
    tokens: int


class Weights(Protocol):
    """The part of a model that takes up this machine's memory. Only one thread at a time may load, warm or unload."""

    @property
    def base(self) -> object:
        """Stands for the copy in memory. A model and its adapters have the same one."""

    @property
    def revision(self) -> str:
        """Changes when other weights take the same name, as when an adapter is trained again. Fetch them first."""

    @property
    def repositories(self) -> set[str]:
        """The Hub ids or folders of its files: its own, and an adapter's base's."""

    def share(self, bases: dict[Path, Any]) -> None:
        """Takes its `base` from those of the models that were opened before, by its folder, or else adds its own."""

    @property
    def weight_bytes(self) -> Counter[str]:
        """The memory that the weights take on each device."""

    @property
    def peak_bytes(self) -> Counter[str]:
        """The most memory that the model takes on each device, with every cache full."""

    def fetch(self, report: Report) -> None:
        """Downloads the weights. That can go on while another model is answering."""

    def load(self, report: Report, keep_loaded: Sequence["Weights"] = ()) -> str:
        """Loads the weights into the memory that `keep_loaded` leave. Returns where and how the model runs."""

    def fits(self, keep_loaded: Sequence["Weights"]) -> bool:
        """Whether this model and those can all stay loaded, and each run as well as it would alone."""

    def make_room(self, keep_loaded: Sequence["Weights"]) -> None:
        """Empties those models' caches before a turn of this one, unless there is room for everyone's."""

    def clear_caches(self) -> None: ...

    def unload(self) -> None: ...

    def warm(self, messages: Sequence[Message], options: Options) -> Generator[Event, None, None]:
        """Prefills the caches with a draft, as far as its last file. Closing the stream stops it."""


class Backend(Protocol):
    """One model. Only `stream` needs its weights to be loaded."""

    @property
    def name(self) -> str: ...

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def planner(self) -> Planner:
        """Decides what this model gets of each file."""

    @property
    def weights(self) -> Weights | None:
        """None for a model that runs on a remote engine."""

    def unavailable_reason(self) -> str | None:
        """Says, without waiting, why a loaded model cannot answer: a failed GPU, or an engine that is down."""

    def render(self, messages: Sequence[Message], options: Options) -> Rendered:
        """Puts a conversation into the model's own format, and counts its tokens."""

    def stream(self, messages: Sequence[Message], options: Options) -> Generator[Event, None, None]:
        """Writes a reply. It yields at least every 0.2 s and ends in Finished or Failed. Closing it stops the model."""
