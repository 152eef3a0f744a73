"""Splits a streamed reply into reasoning and text, wherever the chunks happen to break."""

from messages.events import ReasoningDelta, TextDelta

OPEN, CLOSE = "<think>", "</think>"

Delta = ReasoningDelta | TextDelta


def opens_reasoning(prompt: str) -> bool:
    """Some templates write `<think>` themselves, so the stream holds only the closing tag."""
    return prompt.rstrip().endswith(OPEN)


class ReasoningSplitter:
    """A reply has at most one block of reasoning, at its start. Tags after that are text.

    White space at the start of each section is dropped: it belongs to the template, which writes it again when
    the reply comes back as history.
    """

    def __init__(self, *, may_think: bool, inside: bool = False, continues: bool = False) -> None:
        """`continues` is for a prefilled reply, where the first space is part of the text."""
        self._watching = may_think and not continues
        self._inside = inside
        self._at_start = not continues
        self._held = ""

    def feed(self, chunk: str) -> list[Delta]:
        text, self._held = self._held + chunk, ""
        if self._at_start:
            text = text.lstrip()
            if self._watching and text.startswith(OPEN):
                self._inside = True
                return self.feed(text.removeprefix(OPEN))
            if self._watching and OPEN.startswith(text):
                self._held = text
                return []
        if not self._watching:
            return self._delta(text)
        before, closed, after = text.partition(CLOSE)
        if closed:
            ending = [ReasoningDelta(before.rstrip(), claims_text=not self._inside)]
            self._watching, self._inside, self._at_start = False, False, True
            return [*ending, *self.feed(after)]
        partial = next((size for size in range(len(CLOSE) - 1, 0, -1) if text.endswith(CLOSE[:size])), 0)
        ready = text[: len(text) - partial].rstrip()
        self._held = text[len(ready) :]
        return self._delta(ready)

    def end(self) -> list[Delta]:
        text, self._held = self._held, ""
        return self._delta(text)

    def _delta(self, text: str) -> list[Delta]:
        if not text:
            return []
        self._at_start = False
        return [ReasoningDelta(text) if self._inside else TextDelta(text)]
