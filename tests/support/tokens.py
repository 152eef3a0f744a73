"""The events of a scripted reply whose tokens have probabilities."""

import math

from messages.events import Logprobs, Token


def token(spelling, probability):
    return Token(None, math.log(probability), spelling if isinstance(spelling, bytes) else spelling.encode())


def step(spelling, probability=1.0, others=None):
    chosen = token(spelling, probability)
    return Logprobs(chosen, (chosen, *(token(*other) for other in (others or {}).items())))


def written(*tokens):
    """The steps and the text of tokens, each a sure string or the arguments of `step`."""
    for one in tokens:
        arguments = (one,) if isinstance(one, str) else one
        yield step(*arguments)
        yield arguments[0]
