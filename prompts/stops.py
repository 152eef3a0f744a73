"""Ends streamed text at a stop string, wherever the chunks happen to break."""

from collections.abc import Sequence


class StopStrings:
    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = [stop for stop in stops if stop]
        self._held = ""
        self.reached = False

    def feed(self, chunk: str) -> str:
        """What is now known to come before any stop string."""
        if self.reached:
            return ""
        text = self._held + chunk
        # The one that is complete first wins, as it would if the text came a character at a time.
        if found := [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]:
            self._held, self.reached = "", True
            return text[: min(found)[1]]
        undecided = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self._stops))
        split = next(undecided, len(text))
        self._held = text[split:]
        return text[:split]

    def end(self) -> str:
        text, self._held = self._held, ""
        return text
