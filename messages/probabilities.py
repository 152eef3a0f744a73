"""How likely a model found each token of a reply's text, and what else it might have written there."""

from typing import NamedTuple


class Alternative(NamedTuple):
    """A token that the model did not write."""

    text: str
    probability: float


class WrittenToken(NamedTuple):
    """One token, as a span of the reply's text. Tokens that each hold part of one character count as one."""

    start: int
    end: int
    probability: float
    """The model's own, before any temperature, penalty or schema."""
    alternatives: tuple[Alternative, ...] = ()
    """The likeliest first."""


Probabilities = tuple[WrittenToken, ...]
"""A reply's tokens, in order. Text that the model did not write, such as a given start, has none."""
