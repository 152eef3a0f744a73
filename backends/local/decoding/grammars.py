"""Holds a reply to a JSON schema or to the syntax of tool calls, by masking every token that would leave it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from llguidance import LLMatcher

from backends.local.family import Family
from backends.local.inputs.tokens import Tokens
from messages.errors import BadInput, ModelError
from messages.options import Options
from prompts import schemas
from prompts.reasoning import Markers
from prompts.tools import grammars

Processor = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class _Misfit(BadInput):
    """What has been written before a grammar takes over does not fit it."""


def processors(family: Family, ends: set[int], options: Options, *, opened: bool) -> list[Processor]:
    """Returns the logits processors that a reply's schema and tools need. `opened`: the prompt began the reasoning."""
    tokens, offer, reasons = family.codec, options.offer, options.thinks(family.capabilities)

    def throughout(grammar: str) -> Processor:
        return _Mask(tokens, ends, grammar, options.prefill, family.reasoning if reasons else None, opened=opened)

    if not offer:
        return [throughout(schemas.grammar(options.json_schema))] if options.json_schema else []
    syntax = family.tool_rules.syntax
    ids = {mark: index for mark in syntax.marks for index in tokens.ids([mark])}
    if not offer.allowed:
        return [
            throughout(schemas.grammar(options.json_schema)) if options.json_schema else _Ban(tokens, syntax.opener)
        ]
    if options.must_call and not family.tool_rules.is_native:
        offer = replace(offer, parallel=False)  # a model that was not trained to call would repeat its call
    if options.must_call or options.json_schema:
        return [throughout(grammars.whole_reply(syntax, offer, ids, options.json_schema))]
    grammar = grammars.after_opener(syntax, offer, ids)
    return [_MaskFromOpener(tokens, ends, grammar, syntax.opener, family.reasoning, opened=opened)]


class _Ban:
    """A logits processor that keeps the model from writing a string, by ruling out the last of its tokens."""

    def __init__(self, tokens: Tokens, text: str) -> None:
        *self._before, self._last = tokens.encode(text)

    def __call__(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        is_due = ids[0, ids.shape[1] - len(self._before) :].tolist() == self._before
        return scores.index_fill(1, torch.tensor([self._last], device=scores.device), -torch.inf) if is_due else scores


class _MaskFromOpener:
    """A logits processor that leaves a reply free until it opens a tool call outside its reasoning."""

    def __init__(
        self, tokens: Tokens, ends: set[int], grammar: str, opener: str, reasoning: Markers, *, opened: bool
    ) -> None:
        self._tokens, self._ends, self._grammar, self._opener = tokens, ends, grammar, opener
        self._reasoning = reasoning
        self._text = reasoning.open if opened else ""
        self._mask: _Mask | None = None
        self._has_begun = False

    def __call__(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self._mask:
            return self._mask(ids, scores)
        if self._has_begun:
            self._text += self._tokens.spelling(int(ids[0, -1])).decode(errors="replace")
        self._has_begun = True
        has_reasoned = self._text.lstrip().startswith(self._reasoning.open)
        answer = self._text.partition(self._reasoning.close)[2] if has_reasoned else self._text
        _, opener, written = answer.partition(self._opener)
        if not opener:
            return scores
        self._mask = _Mask(self._tokens, self._ends, self._grammar, written, None, opened=False)
        try:
            return self._mask(ids, scores)
        except _Misfit:  # the token that ended the opener went on as no call does, so it is only being talked about
            self._mask, self._text = None, ""
            return scores

    def forced(self, ids: torch.Tensor) -> list[int]:
        return self._mask.forced(ids) if self._mask else []


class _Mask:
    """A logits processor that allows only tokens that fit a grammar. Any reasoning before the answer is left free."""

    def __init__(
        self, tokens: Tokens, ends: set[int], grammar: str, start: str, reasoning: Markers | None, *, opened: bool
    ) -> None:
        """`start` has been written already. With `reasoning` the model thinks first, which the prompt has `opened`."""
        self._tokens, self._ends, self._grammar, self._start = tokens, ends, grammar, start
        self._opening = tokens.encode(reasoning.opening) if reasoning and not opened else []
        self._close = reasoning.close if reasoning else ""
        """The marker that ends the reasoning, until it has come."""
        self._taken = 0
        """How many of the reply's tokens the matcher has consumed or skipped."""
        self._width = 0
        self._prompt_length = 0

    @cached_property
    def _matcher(self) -> LLMatcher:
        """The grammar's state, made on first use because it needs the width of the logits."""
        tokenizer = self._tokens.for_grammars(self._width, self._ends)
        matcher = LLMatcher(tokenizer, self._grammar, log_level=0)
        start = tokenizer.greedy_tokenize(self._start)
        if not matcher.is_error() and matcher.try_consume_tokens(start) < len(start):
            raise _Misfit('The start of the reply does not fit the JSON schema. Write it like {"name": "A')
        return matcher

    def __call__(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self._width = scores.shape[1]
        self._prompt_length = self._prompt_length or ids.shape[1]
        reply = ids[0, self._prompt_length :]
        count = len(reply)
        if count < len(self._opening):  # or a model that skips its reasoning would answer unchecked
            return _only(scores, torch.arange(self._width) == self._opening[count])
        if self._close:
            if self._close not in self._tokens.decode(reply[-len(self._close) :].tolist()):
                return self._without_ends(scores)
            self._close = ""
            self._taken = count
        self._consume(reply)
        bits = np.unpackbits(np.frombuffer(self._matcher.compute_bitmask(), np.uint8), bitorder="little")
        if self._matcher.is_error():
            raise ModelError(f"The JSON schema could not be followed: {self._matcher.get_error().splitlines()[0]}")
        return _only(scores, torch.from_numpy(bits[: self._width]).bool())

    def forced(self, ids: torch.Tensor) -> list[int]:
        """Returns the tokens that the grammar leaves no choice about after these ids, such as the rest of a key."""
        if self._close:
            return []
        self._consume(ids[0, self._prompt_length :])
        return self._matcher.compute_ff_tokens()

    def _consume(self, reply: torch.Tensor) -> None:
        self._matcher.consume_tokens(reply[self._taken :].tolist())
        self._taken = len(reply)

    def _without_ends(self, scores: torch.Tensor) -> torch.Tensor:
        """Rules out the stop tokens, so that the reply cannot end before its answer has begun."""
        return scores.index_fill(1, torch.tensor(sorted(self._ends), device=scores.device).long(), -torch.inf)


def _only(scores: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
    return scores.masked_fill(~allowed.to(scores.device), -torch.inf)
