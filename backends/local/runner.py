"""A loaded model with its caches. It prefills what the caches lack, then lets `generate` decode the reply."""

import inspect
import io
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from backends.items import Item
from backends.local.adapters.patch import Patch
from backends.local.caches.features import FeatureCache, on_device
from backends.local.caches.shared import SharedCaches
from backends.local.decoding import sampling
from backends.local.decoding.dictation import Dictation
from backends.local.decoding.drafts import Drafts
from backends.local.decoding.loop import Decoder, loop
from backends.local.decoding.streaming import ReplyStreamer, Stopped, run_threaded
from backends.local.family import Family, Tensors
from backends.local.inputs.tokenized import Prompt
from backends.local.loading.memory import MemoryPlan
from messages.events import Event, Finished, Picture, Progress
from messages.options import Options
from prompts.reasoning import ReasoningSplitter
from prompts.tools.splitting import with_calls


@dataclass(slots=True)
class _PromptState:
    """One prompt on its way through the model, with the KV cache that it is filling."""

    prompt: Prompt
    options: Options
    streamer: ReplyStreamer
    inputs: Tensors
    cache_keys: list[object]
    cache: Any
    prefilled: int
    """How many of the prompt's tokens are in every layer of `cache`. A chunk that Stop broke off does not count."""


class ModelRunner:
    """Runs prompts through a loaded model. Warming is a prefill alone, and a reply is a prefill and then a decode."""

    def __init__(
        self, family: Family, model: Any, plan: MemoryPlan, caches: SharedCaches | None = None, patch: Patch = Patch()
    ) -> None:
        """An adapter's runner has the `caches` of its base, and its own `patch`."""
        self.family, self.model = family, model
        self.decoder: Decoder | None = None
        """The faster way to decode, or None for the stock loop."""
        self._caches, self._patch = caches or SharedCaches(family, model, plan), patch
        self._features = FeatureCache(family, model, self._caches.features, patch)
        self.prefixes = self._caches.prefixes
        self._chunk = plan.chunk
        self._stops = _stop_ids(family, model)

    def forget(self) -> None:
        """Empties both caches, and frees the decoder's buffers."""
        self._caches.clear()
        if self.decoder:
            self.decoder.release()

    @contextmanager
    def using_model(self) -> Iterator[None]:
        """Makes the weights this runner's inside the block, with its adapter on if it has one."""
        self._caches.give_buffers_to(self.decoder)
        with self._patch.applied():
            yield

    def _run(self, streamer: ReplyStreamer, work: Callable[[], Event]) -> Generator[Event, None, None]:
        """Does `work` in the model's thread, and yields the streamer's events."""

        def adapted_work() -> Event:
            with self.using_model():
                return work()

        return run_threaded(self.family.name, self.model, streamer, adapted_work, self.forget)

    def reply(
        self, prompt: Prompt, options: Options, dictation: Dictation | None = None
    ) -> Generator[Event, None, None]:
        """Streams the reply to a prompt. With a `dictation`, the model is made to write its tokens."""
        markers = self.family.reasoning
        splitter = ReasoningSplitter(
            may_think=self.family.capabilities.thinking != "never" or self.family.reasons_unasked,
            inside=not options.prefill and markers.are_left_open(prompt.text),
            continues=bool(options.prefill),
            markers=[markers],
        )
        streamer = ReplyStreamer(self.family.codec, splitter, self._stops, len(prompt.ids), options)
        streamer.show(self.family.codec.ids([markers.open, markers.close]))
        work = partial(self._reply, prompt, options, streamer, dictation)
        stream = self._run(streamer, work)
        if not (options.offer and options.offer.allowed):
            return stream
        syntax = self.family.tool_rules.syntax
        streamer.show(self.family.codec.ids(syntax.marks))
        return with_calls(stream, syntax, options.offer.allowed)

    def warm(self, prompt: Prompt, options: Options) -> Generator[Event, None, None]:
        """Reads a draft into the caches, so that the reply starts sooner once the message is sent."""
        streamer = ReplyStreamer(self.family.codec, ReasoningSplitter(may_think=False), set(), len(prompt.ids), options)
        work = partial(self._warm, prompt, options, streamer)
        return self._run(streamer, work)

    def draw(self, text: str, options: Options) -> Generator[Event, None, None]:
        """Streams the progress of a drawing, and then the picture as a PNG."""
        splitter = ReasoningSplitter(may_think=False)
        streamer = ReplyStreamer(self.family.codec, splitter, set(), self.family.tokens(text), options)

        def work() -> Event:
            sampling.seed(options)
            png = io.BytesIO()
            self.family.draw(self.model, text, options, streamer.send).save(png, "PNG")
            streamer.send(Picture(png.getvalue()))
            usage_update = streamer.usage_update()
            return Finished("stop", usage_update.usage, usage_update.timings)

        return self._run(streamer, work)

    def inputs(self, prompt: Prompt) -> Tensors:
        """Returns the prompt's ids and the tensors that go with them token by token, on the model's device."""
        ids = torch.tensor([prompt.ids])
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        return on_device(self.model, inputs | self.family.sequence_inputs(self.model, prompt))

    # The work of the model's thread

    def _warm(self, prompt: Prompt, options: Options, streamer: ReplyStreamer) -> Event:
        """Prefills as far as the prompt's last item. A model whose cache cannot be cropped only encodes the items."""
        state = self._start(prompt, options, streamer, reply_tokens=0)
        end = max(state.prefilled, _last_item_end(prompt))
        with suppress(Stopped):  # what was fed so far is kept, below
            features = self._encode(state, end)
            if self.prefixes.croppable:
                self._prefill(state, features, end)
        if self.prefixes.croppable:
            self._keep(state, settled=streamer.cached_tokens)  # a draft gives way to whatever is really sent
        if streamer.stopped.is_set():
            raise Stopped
        return streamer.usage_update()

    def _reply(self, prompt: Prompt, options: Options, streamer: ReplyStreamer, dictation: Dictation | None) -> Event:
        defaults = self.model.generation_config
        arguments = sampling.generate_arguments(self.family, defaults, prompt, options, streamer, self._stops)
        if dictation:
            arguments["logits_processor"].insert(0, dictation)
        sampling.seed(options)
        if prompt.inputs is None:
            self._prefill_and_decode(prompt, options, streamer, arguments)
        else:  # a family that runs uncached leaves the whole prompt to `generate`
            streamer.send(Progress("Reading the conversation"))
            self.family.generate(self.model, **on_device(self.model, prompt.inputs), **arguments)
        usage_update = streamer.usage_update()
        ended = streamer.stop_strings.reached or streamer.generated[-1] in self._stops
        cut_short = len(streamer.generated) >= arguments["max_new_tokens"] and not ended
        stop_string = streamer.stop_strings.matched
        return Finished("length" if cut_short else "stop", usage_update.usage, usage_update.timings, stop_string)

    def _prefill_and_decode(
        self, prompt: Prompt, options: Options, streamer: ReplyStreamer, arguments: dict[str, Any]
    ) -> None:
        """Writes a reply from the caches, and leaves the conversation in them. `arguments` are for `generate`."""
        state = self._start(prompt, options, streamer, reply_tokens=arguments["max_new_tokens"])
        end = self._prefill_end(state)
        with suppress(Stopped):  # what was fed so far is kept, below
            features = self._encode(state, end)
            self._prefill(state, features, end)
            if not self.prefixes.croppable:
                self._keep(state, prompt.settled)  # a running state cannot be cut back to here after the reply
            self._decode(state, arguments)
        if self.prefixes.croppable:
            self._keep(state, prompt.settled)
        if streamer.stopped.is_set():
            raise Stopped

    # Its steps, in order

    def _start(self, prompt: Prompt, options: Options, streamer: ReplyStreamer, *, reply_tokens: int) -> _PromptState:
        """Takes the longest cached prefix of the prompt, with room for `reply_tokens` more."""
        cache_keys = self.family.cache_keys(prompt)
        inputs = self.inputs(prompt)
        owner = (options.owner, self._patch.name)
        cache, held = self.prefixes.take(owner, prompt, cache_keys, reply_tokens, no_cache=options.no_cache)
        streamer.cached_tokens = held
        return _PromptState(prompt, options, streamer, inputs, cache_keys, cache, prefilled=held)

    def _prefill_end(self, state: _PromptState) -> int:
        """Returns where a reply's prefill stops. `generate` feeds the rest, which must be text alone."""
        prompt = state.prompt
        min_end = max(state.prefilled, _last_item_end(prompt))
        if self.prefixes.croppable:
            return max(min_end, len(prompt.ids) - self._chunk)
        # A running state is saved where the prefill stops, so that must be a point that the next turn shares.
        return max(min_end, min(prompt.settled, len(prompt.ids) - 1))

    def _encode(self, state: _PromptState, end: int) -> dict[Item, Tensors]:
        """Returns the features of the items that a prefill up to `end` will feed."""
        spans = self.family.spans_fed(state.prompt, state.prefilled, end)
        return self._features.get(spans, state.streamer.send, no_cache=state.options.no_cache)

    def _prefill(self, state: _PromptState, features: dict[Item, Tensors], end: int) -> None:
        """Feeds the prompt into the KV cache up to `end`. It goes in chunks, which bounds memory."""
        while state.prefilled < end:
            self.prefixes.make_room(state.cache, len(state.prompt.ids))
            chunk_end = self._chunk_end(state.prompt, state.prefilled, end)
            self.model(**self._chunk_inputs(state, features, chunk_end))
            state.prefilled = chunk_end
            state.streamer.send(Progress("Reading the conversation", chunk_end / len(state.prompt.ids)))

    def _chunk_end(self, prompt: Prompt, start: int, stop: int) -> int:
        """Returns where the chunk from `start` ends. An item that cannot be split goes whole into one chunk."""
        end = min(start + self._chunk, stop)
        for span in prompt.spans:
            if span.start < end < span.end and not self.family.can_split(span.item):
                return span.start if span.start > start else span.end
        return end

    def _chunk_inputs(self, state: _PromptState, features: dict[Item, Tensors], end: int) -> Any:
        """Returns the arguments of `forward` for the tokens between those in the cache and `end`."""
        start = state.prefilled
        inputs = {
            name: tensor[..., :end] if name == "position_ids" else tensor[:, :end]
            for name, tensor in state.inputs.items()
        }
        media = self.family.join_features([{}, *self.family.features_fed(state.prompt, features, start, end)])
        # The model writes into the dictionary of features, so it gets its own.
        inputs |= {name: dict(value) if type(value) is dict else value for name, value in media.items()}
        if "logits_to_keep" in inspect.signature(self.model.forward).parameters:
            inputs["logits_to_keep"] = 1
        return self.model.prepare_inputs_for_generation(
            **inputs, cache=state.cache, use_cache=True, next_sequence_length=end - start, is_first_iteration=True
        )

    def _decode(self, state: _PromptState, arguments: dict[str, Any]) -> None:
        """Lets `generate` feed the text that the prefill left, and write the reply to the streamer."""
        if self.decoder:
            drafts = Drafts(state.prompt, arguments["logits_processor"])
            arguments = arguments | {"custom_generate": loop(self.decoder, state.streamer, drafts)}
        self.family.generate(self.model, **state.inputs, cache=state.cache, **arguments)

    def _keep(self, state: _PromptState, settled: int) -> None:
        """Puts what has been fed so far in the prefix cache, unless the request asks for `no_cache`."""
        if state.options.no_cache:
            return
        if generated := state.streamer.generated:
            fed = [*state.cache_keys, *generated[:-1]]  # not the newest token, nor any guess that was fed
        else:
            fed = state.cache_keys[: state.prefilled]
        self.prefixes.keep((state.options.owner, self._patch.name), fed, state.cache, settled)


def _stop_ids(family: Family, model: Any) -> set[int]:
    """Returns the ids that end a reply: the generation config's, the tokenizer's and the family's own."""
    configured = model.generation_config.eos_token_id
    ends = configured if isinstance(configured, list) else [configured]
    known = {index for index in (*ends, family.tokenizer.eos_token_id) if index is not None}
    return known | family.codec.ids(family.stop_tokens)


def _last_item_end(prompt: Prompt) -> int:
    return max((span.end for span in prompt.spans), default=0)
