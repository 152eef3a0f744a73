"""Places a turn's log-probabilities on its reply's text, and starts a reply again from one of the alternatives."""

import codecs
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from messages.errors import NotFound
from messages.events import Logprobs, Token
from messages.parts import ReplyPart, Text
from messages.probabilities import Alternative, Probabilities, WrittenToken
from messages.reply import Reply

TOP_TOKENS = 5
"""How many of the likeliest tokens a turn asks for at each step."""
_MIN_ALTERNATIVE = 0.005
_CONTROL_TOKEN = re.compile(r"<.+>|\[.+\]")


def placed(steps: Sequence[Logprobs], start: Reply, reply: Reply) -> Probabilities:
    """Returns the probabilities of a reply that began as `start`, and then grew by these steps.

    The steps also spell the reasoning, tool calls and their markers. So each piece of the text is looked for in what
    they spell, from the end, since reasoning often holds the answer too.
    """
    spelt, tokens = _spelt(steps)
    found: list[WrittenToken] = []
    limit = len(spelt)
    for offset, text in reversed(list(_written_pieces(reply, len(start.text)))):
        at = spelt.rfind(text, 0, limit)
        if at >= 0:
            found[:0] = _moved(tokens, at, at + len(text), offset)
            limit = at
    return (*start.probabilities, *found)


def _spelt(steps: Iterable[Logprobs]) -> tuple[str, list[WrittenToken]]:
    """Returns all that the steps wrote, and each token as a span of that."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    texts: list[str] = []
    tokens: list[WrittenToken] = []
    unfinished: list[Logprobs] = []
    for step in filter(lambda step: step.shown, steps):
        texts.append(decoder.decode(step.token.spelling))
        unfinished.append(step)
        if decoder.getstate()[0]:
            continue  # the rest of a character is still to come
        start = tokens[-1].end if tokens else 0
        end = start + sum(map(len, texts[-len(unfinished) :]))
        probability = _probability(sum(one.token.logprob for one in unfinished))
        tokens.append(WrittenToken(start, end, probability, tuple(_alternatives(unfinished[0]))))
        unfinished = []
    return "".join(texts), tokens


def _probability(logprob: float) -> float:
    return round(math.exp(logprob), 4) if logprob < 0 else 1.0


def _alternatives(step: Logprobs) -> Iterator[Alternative]:
    """Yields the other likely tokens that a reply could go on from."""
    for token in step.top:
        probability = _probability(token.logprob)
        if token.spelling != step.token.spelling and probability >= _MIN_ALTERNATIVE and (text := _text_of(token)):
            yield Alternative(text, probability)


def _text_of(token: Token) -> str:
    """Returns a token as text, or nothing for a control token or for part of a character."""
    text = token.spelling.decode(errors="replace")
    return "" if "\ufffd" in text or _CONTROL_TOKEN.fullmatch(text) else text


def _written_pieces(reply: Reply, given: int) -> Iterator[tuple[int, str]]:
    """Yields each text part that the model wrote, with its offset. The first `given` characters were written for it."""
    offset = 0
    for part in reply.parts:
        if isinstance(part, Text):
            written = part.text[max(given - offset, 0) :]
            offset += len(part.text)
            # Look closer puts a blank line between its rounds, which no token spells.
            if piece := written.strip("\n"):
                yield offset - len(written.lstrip("\n")), piece


def _moved(tokens: Iterable[WrittenToken], start: int, end: int, offset: int) -> list[WrittenToken]:
    """Returns the tokens that overlap a span, cut to it, as if it began at `offset`."""
    shift = offset - start
    return [
        token._replace(start=max(token.start, start) + shift, end=min(token.end, end) + shift)
        for token in tokens
        if token.start < end and token.end > start
    ]


def with_alternative(reply: Reply, probabilities: Probabilities, token: int, alternative: int) -> Reply:
    """Returns the start of a new reply: this one up to its `token`th token, and then that token's alternative."""
    if token not in range(len(probabilities)) or alternative not in range(len(probabilities[token].alternatives)):
        raise NotFound("That word is not in the reply. Reload the page.")
    old = probabilities[token]
    others = list(old.alternatives)
    text, probability = others.pop(alternative)
    others.append(Alternative(reply.text[old.start : old.end], old.probability))
    others.sort(key=lambda other: -other.probability)
    if not old.start:
        text = text.lstrip() or text  # the template writes the space that a reply begins with
    new = WrittenToken(old.start, old.start + len(text), probability, tuple(others))
    return Reply(
        parts=_parts_up_to(reply, old.start, then=text),
        detail=reply.detail,
        choices=reply.choices,
        probabilities=(*probabilities[:token], new),
    )


def _parts_up_to(reply: Reply, length: int, then: str) -> tuple[ReplyPart, ...]:
    """Returns a reply's parts as far as the first `length` characters of its text, with `then` added there."""
    for index, part in enumerate(reply.parts):
        if isinstance(part, Text):
            if length < len(part.text):
                return (*reply.parts[:index], replace(part, text=part.text[:length] + then))
            length -= len(part.text)
    return (*reply.parts, Text(then))
