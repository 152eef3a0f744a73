"""The stream that a turn produces. The page and the command line both render it. All values can be pickled."""

from dataclasses import dataclass
from typing import Literal

from messages.seen import Mark, Seen

FinishReason = Literal["stop", "length"]


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int = 0
    """Cached ones included."""
    cached_tokens: int = 0
    completion_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Timings:
    """Seconds, from when the model was given the turn."""

    first_token: float | None = None
    total: float = 0.0
    tokens_per_second: float | None = None


@dataclass(frozen=True, slots=True)
class Waiting:
    position: int


@dataclass(frozen=True, slots=True)
class Progress:
    label: str
    fraction: float | None = None


@dataclass(frozen=True, slots=True)
class Cut:
    """What no longer fits the context, as counts of messages from the start of the branch."""

    media: int = 0
    turns: int = 0


@dataclass(frozen=True, slots=True)
class Shown:
    """What the model is about to receive: one Seen per media part, and the prompt before placeholders expand."""

    seen: tuple[Seen, ...]
    prompt: str


@dataclass(frozen=True, slots=True)
class ReasoningDelta:
    text: str
    claims_text: bool = False
    """A lone `</think>` has shown that the text streamed so far was reasoning."""


@dataclass(frozen=True, slots=True)
class TextDelta:
    text: str


@dataclass(frozen=True, slots=True)
class Logprobs:
    """The model's own log-probabilities for one step, before any penalty or temperature."""

    token: int
    logprob: float
    top: tuple[tuple[int, float], ...]


@dataclass(frozen=True, slots=True)
class Picture:
    png: bytes


@dataclass(frozen=True, slots=True)
class Marked:
    marks: tuple[Mark, ...]


@dataclass(frozen=True, slots=True)
class Notice:
    text: str


@dataclass(frozen=True, slots=True)
class Tally:
    """The figures so far. It is also the heartbeat, so a stopped reply still has its figures."""

    usage: Usage
    timings: Timings


@dataclass(frozen=True, slots=True)
class Failed:
    message: str


@dataclass(frozen=True, slots=True)
class Finished:
    reason: FinishReason
    usage: Usage
    timings: Timings


Event = (
    Waiting
    | Progress
    | Cut
    | Shown
    | ReasoningDelta
    | TextDelta
    | Logprobs
    | Picture
    | Marked
    | Notice
    | Tally
    | Failed
    | Finished
)
