"""A reply: a list of typed parts, and how it was made. It is the sum of its turn's events."""

from dataclasses import dataclass, replace
from typing import Literal, assert_never

from messages import events
from messages.parts import Choice, Detail, Media, Reasoning, ReplyPart, Text, ToolCall
from messages.probabilities import Probabilities
from messages.seen import Mark, Seen

Setting = str | bool | int | float | None
Status = Literal["running", "stop", "length", "stopped", "failed", "interrupted"]
"""How a reply stands. `stop` and `length` are OpenAI's words for a model that ended by itself, or at the limit.

`stopped` is the user's doing, and `interrupted` means that the server went down in mid-reply.
"""


@dataclass(frozen=True, slots=True)
class Change:
    """A setting that a compared reply had differently. The values are JSON."""

    name: str
    before: str
    after: str


@dataclass(frozen=True, slots=True)
class Reply:
    """The assistant's side of one turn, whole or as far as it has come."""

    model: str = ""
    status: Status = "running"
    parts: tuple[ReplyPart, ...] = ()

    # How it was asked for
    settings: tuple[tuple[str, Setting], ...] | None = None
    """The reply settings that made it, where they differ from peekchat's defaults. None if they are not known."""
    drawn: bool = False
    """Whether a picture was asked for."""
    structured: bool = False
    """Whether the text is JSON that a schema asked for."""
    edited: bool = False
    """Whether the user wrote the text."""
    outdated: bool = False
    """Whether a file before it has been changed since it was written."""
    compares: str = ""
    """The id of the sibling that it stands beside, if it was asked for as a comparison."""
    changes: tuple[Change, ...] = ()
    detail: Detail | None = None
    """The detail that a comparison chose. It overrules that of every file before this reply."""

    # How it went
    error: str = ""
    notices: tuple[str, ...] = ()
    marks: tuple[Mark, ...] = ()
    cut: events.Cut = events.Cut()
    choices: tuple[Choice, ...] | None = None
    """What its question chose of long files. None if it never came to choose."""
    usage: events.Usage = events.Usage()
    timings: events.Timings = events.Timings()
    shown: events.Shown | None = None
    """What the model received. It is large, so a reply from the store comes without it."""
    probabilities: Probabilities = ()
    """Those of the text's tokens. A reply from the store comes without them too."""
    progress: events.Progress | None = None

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def reasoning(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Reasoning)])

    @property
    def media(self) -> tuple[Media, ...]:
        return tuple(part for part in self.parts if isinstance(part, Media))

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(part for part in self.parts if isinstance(part, ToolCall))

    @property
    def is_blank(self) -> bool:
        """Whether it holds nothing but reasoning and white space."""
        return not self.text.strip() and all(isinstance(part, Text | Reasoning) for part in self.parts)

    @property
    def seen(self) -> tuple[Seen, ...]:
        return self.shown.seen if self.shown else ()

    @property
    def prompt(self) -> str:
        return self.shown.prompt if self.shown else ""

    def after(self, event: events.Event) -> "Reply":
        """Returns the reply as it stands after one more event."""
        match event:
            case events.Waiting(position):
                return replace(self, progress=events.Progress(f"Waiting for the model: number {position} in line"))
            case events.Progress():
                return replace(self, progress=event)
            case events.Shown():
                return replace(self, shown=event)
            case events.TextDelta() | events.ReasoningDelta():
                return replace(self, parts=self._extended(event), progress=None)
            case events.PartAdded(part):
                return replace(self, parts=(*self.parts, part))
            case events.Cut():
                return replace(self, cut=event)
            case events.Chosen(choices):
                return replace(self, choices=choices)
            case events.Marked(marks):
                return replace(self, marks=marks)
            case events.Notice(text):
                return replace(self, notices=(*self.notices, text))
            case events.UsageUpdate(usage, timings):
                return replace(self, usage=usage, timings=timings)
            case events.Failed(message):
                return replace(self, status="failed", error=message, progress=None)
            case events.Finished(reason, usage, timings):
                return replace(self, status=reason, usage=usage, timings=timings, progress=None)
            case events.Cancelled(status, notice):
                notices = (*self.notices, notice) if notice else self.notices
                return replace(self, status=status, notices=notices, progress=None)
            case events.Logprobs() | events.Picture():
                return self
            case _:
                assert_never(event)

    def part_for(self, delta: events.TextDelta | events.ReasoningDelta) -> int:
        """Returns the index of the part that a delta extends: the last if that is of its kind, or else a new one."""
        if delta.part is not None:
            return delta.part
        index = len(self.parts)
        if isinstance(delta, events.ReasoningDelta) and delta.claims_text:
            while index and isinstance(self.parts[index - 1], Text | Reasoning):
                index -= 1
        elif index and isinstance(self.parts[-1], _kind_of(delta)):
            index -= 1
        return index

    def _extended(self, delta: events.TextDelta | events.ReasoningDelta) -> tuple[ReplyPart, ...]:
        """Returns the parts with a delta's text added. One that claims text merges all the parts from its own on."""
        start = self.part_for(delta)
        end = len(self.parts) if isinstance(delta, events.ReasoningDelta) and delta.claims_text else start + 1
        so_far = [part.text for part in self.parts[start:end] if isinstance(part, Text | Reasoning)]
        text = "".join([*so_far, delta.text])
        return (*self.parts[:start], _kind_of(delta)(text), *self.parts[end:]) if text else self.parts


def _kind_of(delta: events.TextDelta | events.ReasoningDelta) -> type[Text] | type[Reasoning]:
    return Text if isinstance(delta, events.TextDelta) else Reasoning
