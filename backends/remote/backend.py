"""A model on an engine. We read, size and sample the files; the engine applies the template and runs the model."""

import hashlib
import json
import logging
import re
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, replace

import numpy as np

from backends.items import Item, Piece
from backends.planning.budget import GPU_BUDGET, Budget
from backends.planning.frames import VideoLimit
from backends.planning.planner import Planner
from backends.protocol import Rendered
from backends.remote import conversation, sending
from backends.remote.engine import Engine, Json, Served
from backends.remote.receiving import Receiver
from backends.remote.refusals import Refused, Silent, Unreachable
from media.sound import RATE
from messages.errors import BadInput, Busy, ContextOverflow, EngineError, PeekError
from messages.events import Event, Failed, Finished, Notice, PartAdded, Progress, Shown
from messages.options import Capabilities, Options
from messages.parts import Media, Message, Text
from messages.units import short_name
from prompts import ocr
from prompts.schemas import SchemaViolation, check_reply

log = logging.getLogger(__name__)

_ASSUMED_CONTEXT = 32768
_MAX_OVERESTIMATE = 4
"""How many times too high our count of a frame's tokens can be. SmolVLM takes 64 for what we count as 256."""
_OLLAMA_SHARE = 0.75
"""Of Ollama's context, for the prompt. The rest is for the reply, and for an estimate that is too low."""
_PAUSES = (0.5, 2.0)
"""Seconds before each retry."""
_UNKNOWN = re.compile("unexpected|unknown|unrecogni[sz]ed|unsupported|not supported|extra", re.I)
_OPTIONAL = {
    "chat_template_kwargs": "chat_template",  # vLLM's word, for a Mistral tokenizer
    **{name: name for name in ("stream_options", "cache_salt", "top_k", "min_p", "repetition_penalty")},
    **dict.fromkeys(("logprobs", "top_logprobs"), "logprobs"),
}
"""Fields that a reply can do without, and the word by which a strict engine refuses each."""


class _RemotePlanner(Planner):
    """A planner that finds out whether the model hears, the first time that it is given any sound."""

    def __init__(
        self, sender: sending.Sender, budget: Budget, video_limit: VideoLimit, learn_hearing: Callable[[], None]
    ) -> None:
        super().__init__(sender, budget, video_limit)
        self._learn_hearing = learn_hearing

    def heard_span(self, part: Media) -> tuple[float, float] | None:
        if super().heard_span(part):
            self._learn_hearing()
        return super().heard_span(part)


def _video_limit(served: Served, asked_context: int | None) -> VideoLimit:
    """Returns the estimate past which a video cannot fit. It is only a guess if nobody has said what the context is."""
    if served.is_ollama:
        return VideoLimit(int((asked_context or served.context or _ASSUMED_CONTEXT) * _OLLAMA_SHARE))
    known_context = max(served.context or 0, asked_context or 0)
    return VideoLimit(_MAX_OVERESTIMATE * (known_context or _ASSUMED_CONTEXT), is_certain=bool(known_context))


class RemoteBackend:
    """One of an engine's models."""

    weights = None

    def __init__(self, name: str, engine: Engine, context: int | None, media_tokens: int | None) -> None:
        self.name, self._engine, self._served = name, engine, engine.describe(name)
        video_limit = _video_limit(self._served, context)
        context = context or self._served.context or _ASSUMED_CONTEXT
        able = Capabilities(context, self._served.sees is not False, bool(self._served.hears), remote=True)
        able = replace(able, thinking="optional" if self._served.thinks else "never", ocr=ocr.prompts_by_name(name))
        self._sender = sending.Sender(short_name(name), able, self._served.picture_tokens)
        budget = GPU_BUDGET.within(context, media_tokens)
        self.planner = _RemotePlanner(self._sender, budget, video_limit, self._learn_hearing)
        self._refused: set[str] = set()

    @property
    def capabilities(self) -> Capabilities:
        return self._sender.capabilities

    def unavailable_reason(self) -> str | None:
        try:
            self._engine.check_serves(self.name)
        except EngineError as error:
            return str(error)
        return None

    def _learn_hearing(self) -> None:
        """Tests whether the engine takes sound. Some refuse it and some drop it; one that takes it counts it."""
        if self._served.hears is not None:
            return

        def tokens(*more: Json) -> int:
            asked = [{"role": "user", "content": [*more, {"type": "text", "text": "Hi"}]}]
            receiver = Receiver(Options(), 0)
            list(self._attempts(self._body(asked, Options(max_tokens=1)), receiver))
            return receiver.usage_update().usage.prompt_tokens

        def counts_sound() -> bool:
            return tokens(sending.sound_part(np.zeros(RATE, np.float32))) > plain or not plain

        plain, hears = tokens(), False
        for pause in (*_PAUSES, 0):
            try:
                hears = counts_sound()
                break
            except (Unreachable, Silent):
                raise
            except BadInput:
                break
            except EngineError:  # some engines answer sound with a 500, but so does one with a passing fault
                time.sleep(pause)
        self._sender.capabilities = replace(self.capabilities, hears=hears)
        self._served = replace(self._served, hears=hears)

    def _pieces(self, message: Message) -> Iterator[Piece]:
        plans = iter(self.planner.plan(message))
        for part in message.parts:
            yield from [part.text] if isinstance(part, Text) else next(plans).pieces

    def _messages(self, messages: Sequence[Message], options: Options, encode: Callable[[Item], Json]) -> list[Json]:
        return conversation.as_openai([(one, list(self._pieces(one))) for one in messages], options.prefill, encode)

    def render(self, messages: Sequence[Message], options: Options) -> Rendered:
        native = self._messages(messages, options, self._sender.described)
        estimate = sum(self._sender.tokens(piece) for message in messages for piece in self._pieces(message))
        estimate += sum(self._sender.tokens(call.arguments) for message in messages for call in message.calls)
        estimate += sum(self._sender.tokens(tool.description + tool.parameters) for tool in options.tools)
        estimate += self.planner.refused_tokens(messages)
        return Rendered(native, json.dumps(native, indent=1, ensure_ascii=False), [], estimate)

    def _body(self, messages: list[Json], options: Options) -> Json:
        """Returns the request's JSON. Options that are not set are left out, so the engine uses its own."""
        # vLLM counts max_tokens against the context, so the default takes no more than a quarter of it.
        limit, thinks = options.reply_limit(self.capabilities), options.asks_to_think
        body: Json = {
            "model": self.name,
            "messages": messages,
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_tokens": options.max_tokens or min(limit, self.capabilities.context // 4),
            "chat_template_kwargs": None if self.capabilities.ocr else {"enable_thinking": thinks},
            "presence_penalty": options.presence_penalty or None,
            "frequency_penalty": options.frequency_penalty or None,
            "logit_bias": {str(token): bias for token, bias in options.logit_bias} or None,
            "stop": list(options.stop) or None,
        }
        for name in ("temperature", "top_p", "top_k", "min_p", "repetition_penalty", "seed"):
            body[name] = getattr(options, name)
        if options.top_k == 0:
            body["top_k"] = -1  # no limit, to every engine; SGLang refuses 0
        if options.top_logprobs is not None:
            body |= {"logprobs": True, "top_logprobs": options.top_logprobs}
        if options.json_schema:
            schema = {"name": "reply", "schema": json.loads(options.json_schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if offer := options.offer:
            named = {"type": "function", "function": {"name": offer.only}}
            body |= {
                "tools": list(map(conversation.tool, offer.tools)),
                "tool_choice": named if offer.only else offer.choice,
            }
            body["parallel_tool_calls"] = None if offer.parallel or offer.only else False
        if options.prefill:
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        if self._served.is_ollama and self._served.thinks:
            body["reasoning_effort"] = "medium" if thinks else "none"
        if self._served.is_vllm and options.owner:
            body["cache_salt"] = hashlib.sha256(options.owner.encode()).hexdigest()
        return {name: value for name, value in body.items() if value is not None}

    def stream(self, messages: Sequence[Message], options: Options) -> Generator[Event, None, None]:
        """Sends the conversation to the engine, and yields its reply. A reply under a schema is checked at its end."""
        try:
            if self.name in self._engine.withdrawn:
                self._engine.check_serves(self.name)
            self.planner.check_videos(messages)
            rendered = self.render(messages, options)
            if self._served.is_ollama:
                self._check_room(rendered.tokens)
            receiver = Receiver(options, rendered.tokens, echoes=self._served.echoes)
            yield Shown(
                tuple(seen for message in messages for seen in self.planner.seen(message)), rendered.prompt, True
            )
            yield Progress("Waiting for the engine")
            native = self._messages(
                messages, options, lambda item: self._sender.content_part(item, no_cache=options.no_cache)
            )
            yield from self._attempts(self._body(native, options), receiver)
        except PeekError as error:
            yield Failed(str(error), error.cause)
            return
        given = asdict(options) | {"chat_template_kwargs": options.thinking or None}
        if lost := [name for name in self._refused if given.get(name) is not None]:
            yield Notice(f"The engine does not take {' or '.join(sorted(lost))}, so it answered without.")
        has_ended = receiver.reason == "stop" and not receiver.stop_strings.reached
        calls, notices = receiver.calls.whole(options.offer, is_cut_off=not has_ended)
        yield from map(PartAdded, calls)
        yield from map(Notice, notices)
        if options.must_call and has_ended and not calls:
            yield Failed("The engine did not enforce tool_choice, and the reply has no call that meets it.", "engine")
            return
        only_called = calls or (notices and not receiver.text.strip())
        is_whole = options.json_schema and has_ended and not only_called
        try:
            if is_whole:
                check_reply(options.json_schema, options.prefill + receiver.text)
        except SchemaViolation as error:
            yield Failed(f"The engine did not enforce the JSON schema, and the reply fails it: {error}.", "engine")
            return
        usage_update = receiver.usage_update()
        yield Finished(
            receiver.reason or "stop", usage_update.usage, usage_update.timings, receiver.stop_strings.matched
        )

    def _check_room(self, estimate: int) -> None:
        """Refuses on behalf of Ollama, which would drop the first parts of a long prompt without a word."""
        context = self.capabilities.context
        if estimate > context * _OLLAMA_SHARE:
            raise ContextOverflow(
                f"The conversation takes about {estimate:,} tokens, and Ollama has {context:,} for it and the reply. "
                "Send fewer frames, pages or files, or start Ollama with a larger OLLAMA_CONTEXT_LENGTH."
            )

    def _attempts(self, body: Json, receiver: Receiver) -> Generator[Event, None, None]:
        """Sends the request, and again if the engine is busy or refuses an optional field.

        Once a token has come nothing is tried again, as the reply would start over in mid-sentence.
        """
        pauses = iter(_PAUSES)
        while True:
            sent = {name: value for name, value in body.items() if name not in self._refused}
            try:
                yield from self._attempt(sent, receiver)
                return
            except PeekError as error:
                said = error.said if isinstance(error, Refused) and _UNKNOWN.search(error.said) else ""
                unwanted = {name for name, word in _OPTIONAL.items() if name in sent and word in said}
                pause = next(pauses, None) if isinstance(error, Unreachable | Busy) else None
                if receiver.has_begun or not (unwanted or pause):
                    yield from receiver.end()
                    raise
            if unwanted:
                log.warning("The engine refuses %s, which will be left out.", ", ".join(sorted(unwanted)))
                self._refused |= unwanted
            until = time.monotonic() + (pause or 0)
            while time.monotonic() < until:
                yield Progress("Trying the engine again")
                time.sleep(0.1)

    def _attempt(self, body: Json, receiver: Receiver) -> Generator[Event, None, None]:
        with closing(self._engine.chunks(body)) as chunks:
            for chunk in chunks:
                yield from receiver.take(chunk or {})
                yield receiver.usage_update()
        if receiver.reason is None:
            raise Unreachable(f"The engine at {self._engine.where} ended its stream before the reply was done.")
        if receiver.broken_off:
            raise EngineError(f"The engine at {self._engine.where} broke off the reply: {receiver.broken_off}.")
        yield from receiver.end()
