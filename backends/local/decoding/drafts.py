"""Guesses a reply's next tokens, so that one step can check several. A guess never changes the reply."""

from collections.abc import Iterable, Sequence
from typing import Protocol, runtime_checkable

from torch import Tensor

from backends.local.inputs.tokenized import Prompt

_FIRST_CHANCES = {2: 0.35, 3: 0.55, 4: 0.7, 5: 0.8, 6: 0.9}
"""How often a match of so many tokens goes on as its source does, until the reply has shown otherwise."""
_SHORTEST, _LONGEST = min(_FIRST_CHANCES), max(_FIRST_CHANCES)
_SEARCHED = 12
"""The longest match that is looked for, to choose between sources."""
_LEARNING_RATE = 0.1
_WORTHWHILE = 0.5
"""The least chance at which a guess is fed. On a CPU, one costs from a tenth of a step to half, as the chat grows."""
_GAP = chr(0x10FFFF)
"""Stands for a token that no reply can copy, such as a picture's."""


@runtime_checkable
class Forcing(Protocol):
    """A logits processor that may know the next tokens."""

    def forced(self, ids: Tensor) -> list[int]:
        """Returns the tokens that must follow these ids."""


def _spelt(ids: Iterable[int]) -> str:
    """Writes each token as one character, so that Python's own string search finds a run of them."""
    return "".join(chr(index) if index >= 0 else _GAP for index in ids)


class Lookup:
    """Guesses that a reply goes on copying whatever its last tokens repeat.

    Each token is scored against the guess that was or could have been made for it. So guesses stop when they keep
    failing, and begin again when the reply copies again, with no step spent on finding that out.
    """

    def __init__(self, sources: Iterable[int]) -> None:
        """A negative id among the `sources` is a gap, which no guess crosses."""
        self._text = _spelt(sources)
        self._chances = dict(_FIRST_CHANCES)
        self._source = 0
        """Where the copied text goes on."""
        self._matched = 0
        """How many of the last tokens match those before `_source`."""

    def add(self, token: int) -> None:
        """Takes the reply's next token."""
        self._text += chr(token)
        is_right = self._matched > 0 and self._text[self._source] == chr(token)
        if self._matched:
            length = min(self._matched, _LONGEST)
            self._chances[length] += _LEARNING_RATE * (is_right - self._chances[length])
        if is_right:
            self._source += 1
            self._matched += 1
        else:
            self._search()

    def _search(self) -> None:
        """Finds the longest earlier run that the text ends with. Of equals, it takes the latest."""
        text = self._text
        self._matched = 0
        for length in range(_SHORTEST, _SEARCHED + 1):
            start = text.rfind(text[-length:], 0, len(text) - 1)
            if start < 0:
                return
            self._source, self._matched = start + length, length

    def guesses(self, room: int) -> list[int]:
        """Returns as many of the next tokens as are likely to be right, and at most `room`."""
        if not self._matched:
            return []
        # A source that reaches the text's end goes on into its own copy, as "ab ab" goes on with "ab".
        following = (self._text[self._source : self._source + room] * room)[:room].partition(_GAP)[0]
        found, chance = [], 1.0
        for length, character in enumerate(following, self._matched):
            chance *= self._chances[min(length, _LONGEST)]
            if chance < _WORTHWHILE:
                break
            found.append(ord(character))
        return found


class Drafts:
    """One reply's `Drafter`. It takes what a grammar forces, or else looks in the prompt and the reply so far."""

    def __init__(self, prompt: Prompt, processors: Sequence[object]) -> None:
        ids = list(prompt.ids)
        for span in reversed(prompt.spans):
            ids[span.start : span.end] = [-1]
        self._lookup = Lookup([*prompt.likely_reply, -1, *ids])
        self._forcing = [processor for processor in processors if isinstance(processor, Forcing)]
        self._taken = len(prompt.ids)

    def __call__(self, ids: Tensor, room: int) -> list[int]:
        for token in ids[0, self._taken :].tolist():
            self._lookup.add(token)
        self._taken = ids.shape[1]
        forced = next((tokens for processor in self._forcing if (tokens := processor.forced(ids))), [])[:room]
        guesses = self._lookup.guesses(room)
        return guesses if guesses[: len(forced)] == forced else forced
