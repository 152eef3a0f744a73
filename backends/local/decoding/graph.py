"""On a GPU: each step is one replay of a captured CUDA graph, instead of a few thousand kernel launches.

A graph reads and writes fixed addresses, so the cache is copied into fixed buffers for the reply, and the reply's keys
are copied back. Without CUDA the same step runs uncaptured, which is how it is tested.
"""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, Cache
from transformers.cache_utils import LinearAttentionLayer, StaticLayer

from backends.local.decoding.loop import Step, Unfit
from backends.local.devices.hardware import is_out_of_memory
from backends.local.layer_kinds import RUNNING_STATES, layer_kinds
from messages.errors import first_line

log = logging.getLogger(__name__)

MIN_SLOTS = 1024
WIDTH = 8
"""The tokens in a step that checks guesses. A graph's shapes are fixed, so fewer are padded."""
_COMPILED_SIZES = 3
"""How many sizes of buffer are compiled, at load. Each takes minutes, and in longer chats attention takes the time."""
_KINDS = {"full_attention", "sliding_attention", *RUNNING_STATES}


def _multiplies_into_fp32(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether cuBLAS gives an fp32 product of this type. For bf16 that began with Ampere."""
    return dtype == torch.float16 or (dtype == torch.bfloat16 and torch.cuda.get_device_capability(device) >= (8, 0))


def _product(queries: Tensor, keys: Tensor) -> Tensor:
    """Multiplies queries by keys, in fp32.

    Some Qwen models have keys so large that 16-bit scores overflow, or are off by whole units.
    """
    if queries.device.type == "cuda" and _multiplies_into_fp32(queries.device, queries.dtype):
        return torch.bmm(queries, keys, out_dtype=torch.float32)
    return queries.float() @ keys.float()


def _grouped_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float, **more: Any
) -> tuple[Tensor, None]:
    """Attends from a few tokens. Each KV head's queries go on the length axis, so keys are never repeated."""
    _, heads, count, width = query.shape
    kv_heads = key.shape[1]
    scores = _product(query.reshape(kv_heads, -1, width), key[0].transpose(1, 2)).view(1, heads, count, -1) * scaling
    if cap := more.get("softcap"):
        scores = (scores / cap).tanh() * cap
    weights = scores.masked_fill(~mask, float("-inf")).softmax(-1).to(value.dtype)
    attended = weights.view(1, kv_heads, -1, value.shape[2]) @ value
    return attended.view(1, heads, count, -1).transpose(1, 2).contiguous(), None


AttentionInterface.register("grouped", _grouped_attention)


def _logits(model: Any, tokens: Tensor, positions: Tensor, cache: Any, masks: Any = None) -> Tensor:
    """Takes tokens through the language model and its head, and returns the logits after each, in fp32."""
    body = model.get_decoder()
    state = body(input_ids=tokens, position_ids=positions, attention_mask=masks, cache=cache).last_hidden_state
    logits: Tensor = model.get_output_embeddings()(state[0]).float() * getattr(body.config, "logit_scale", 1)
    cap = getattr(body.config, "final_logit_softcapping", None)
    return (logits / cap).tanh() * cap if cap else logits


class _Buffers:
    """A static KV cache with room for `slots` tokens, and the decode steps on it. Calling it takes one step."""

    def __init__(self, model: Any, slots: int, width: int, *, compiled: bool = False, screened: bool = False) -> None:
        """There is a step for one token, and one for `width`. Only the first is ever `compiled`."""
        self._model = model
        self._config = model.get_decoder().config
        self._kinds = layer_kinds(self._config)
        # Sliding layers keep every slot too; their mask does the sliding.
        layers = [LinearAttentionLayer() if kind in RUNNING_STATES else StaticLayer(slots) for kind in self._kinds]
        self.slots = slots
        self._cache = Cache(layers=layers)
        self._places = torch.arange(slots, device=model.device)
        self._position, self._filled = (torch.zeros(1, 1, dtype=torch.long, device=model.device) for _ in range(2))
        self._next = 0
        """The slot that the next step writes to. It is `_filled`, without asking the GPU."""
        self._width = width
        self._tokens = {count: self._filled.new_zeros(1, count) for count in (1, width)}
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        """By its count of tokens, each captured step and the logits that it writes."""
        # Not bound methods, which would be a cycle that keeps evicted buffers alive.
        self._compute: dict[int, Callable[[_Buffers, Tensor], Tensor]] = dict.fromkeys(self._tokens, _Buffers._masked)
        self._forward(1)  # allocates the cache
        if compiled:
            self._compute[1] = torch.compile(_Buffers._masked, dynamic=False)
            self._forward(1)
        if model.device.type == "cuda":
            for count in self._tokens:
                self._capture(count, screened=screened)

    def _masked(self, tokens: Tensor) -> Tensor:
        """Computes a step's logits, with masks that hide the later slots and those outside a sliding window."""
        offsets = self._places[: tokens.shape[1]]
        age = ((self._filled + offsets)[..., None] - self._places)[:, None]
        window = getattr(self._config, "sliding_window", None) or self.slots
        masks = {"full_attention": age >= 0, "sliding_attention": (age >= 0) & (age < window)}
        # A model with only one kind of layer may not take a dictionary.
        takes_dictionary = getattr(self._config, "layer_types", None) and set(self._kinds) != {"full_attention"}
        given = masks | dict.fromkeys(RUNNING_STATES) if takes_dictionary else masks[self._kinds[0]]
        return _logits(self._model, tokens, self._position + offsets, self._cache, given)

    def _forward(self, count: int) -> Tensor:
        """Takes one step with our own attention, and advances the position. This is what a graph captures."""
        usual = self._config._attn_implementation
        self._config._attn_implementation = "grouped"
        try:
            logits = self._compute[count](self, self._tokens[count])
        finally:
            self._config._attn_implementation = usual
        self._position += count
        self._filled += count
        return logits

    def _capture(self, count: int, *, screened: bool) -> None:
        """Records the step for `count` tokens as a CUDA graph.

        A failed capture can leave CUDA unusable. With `screened`, a trial step raises first if it waits for the GPU.
        """
        with torch.cuda.device(self._model.device):
            side = torch.cuda.Stream()
            usual = torch.cuda.get_sync_debug_mode()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                self._forward(count)  # libraries set themselves up on first use, which a capture forbids
                if screened:
                    torch.cuda.set_sync_debug_mode("error")
                    try:
                        self._forward(count)
                    finally:
                        torch.cuda.set_sync_debug_mode(usual)
            torch.cuda.current_stream().wait_stream(side)
            gc.collect()  # another graph must not be destroyed in the middle of this
            graph = torch.cuda.CUDAGraph()
            # The outer context puts the usual stream back even if ending the capture raises.
            with torch.cuda.stream(side), torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                self._graphs[count] = graph, self._forward(count)

    def resume(self, cache: Any, length: int, position: int) -> None:
        """Copies a conversation's KV cache of `length` tokens in, so that the next step continues it."""
        for ours, theirs in zip(self._cache.layers, cache.layers, strict=True):
            if isinstance(ours, LinearAttentionLayer):
                _copy_state(theirs, ours)
                continue
            kept = slice(length - theirs.keys.shape[2], length)  # a sliding layer may hold only its last keys
            ours.keys[:, :, kept] = theirs.keys
            ours.values[:, :, kept] = theirs.values
            ours.values[:, :, length:] = 0  # a NaN that an earlier reply left would get through a weight of zero
        self._move_to(length, position)

    def _move_to(self, slot: int, position: int) -> None:
        """Makes the next step write at `slot`. The masks hide whatever has been written past it."""
        for layer in self._cache.layers:
            if isinstance(layer, StaticLayer):
                layer.cumulative_length.fill_(slot)
        self._filled.fill_(slot)
        self._position.fill_(position)
        self._next = slot

    def hand_back(self, cache: Any, start: int, end: int) -> None:
        """Appends the tokens from `start` to `end`, which were decoded here, to the conversation's KV cache."""
        for ours, theirs in zip(self._cache.layers, cache.layers, strict=True):
            if isinstance(ours, LinearAttentionLayer):
                _copy_state(ours, theirs)
            else:
                theirs.update(ours.keys[:, :, start:end], ours.values[:, :, start:end])

    def __call__(self, tokens: Tensor, slot: int, position: int) -> Tensor:
        """Feeds tokens from `slot` on, and returns their logits. Near the buffers' end it feeds only the first."""
        if slot != self._next:
            self._move_to(slot, position)
        count = self._width if tokens.shape[1] > 1 and slot + self._width <= self.slots else 1
        tokens = tokens[:, :count]
        self._tokens[count][:, : tokens.shape[1]] = tokens  # an earlier step's tokens are the padding
        self._next += count
        if not self._graphs:
            return self._forward(count)[: tokens.shape[1]]
        graph, logits = self._graphs[count]
        graph.replay()
        return logits[: tokens.shape[1]].clone()


def _copy_state(source: Any, target: Any) -> None:
    target.conv_states[0].copy_(source.conv_states[0])
    if source.recurrent_states[0] is not None:  # LFM2's layers have only the convolution
        target.recurrent_states[0].copy_(source.recurrent_states[0])


class GraphDecoder:
    """A `Decoder` that replays CUDA graphs. Buffers come in powers of two, as attention reads even empty slots."""

    def __init__(self, model: Any, max_slots: int, *, compiled: bool, drafts: bool, has_cross_attention: bool) -> None:
        """With `drafts` a step takes several tokens, unless the model has a running state, which cannot be rewound."""
        self._model = model
        kinds = set(layer_kinds(model.get_decoder().config))
        self.width = WIDTH if drafts and kinds.isdisjoint(RUNNING_STATES) else 1
        if len({weight.device for weight in model.parameters()}) > 1:
            raise Unfit("its layers are on several devices")
        if getattr(model, "is_loaded_in_8bit", False):
            raise Unfit("bitsandbytes' int8 reads values back to the host, which a graph cannot")
        if has_cross_attention or kinds - _KINDS:
            raise Unfit("it has layers of a kind that the step does not know")
        if max_slots < MIN_SLOTS:
            raise Unfit("there is no memory to spare for its buffers")
        self._max_slots = max_slots
        self.kept = {MIN_SLOTS: _Buffers(model, MIN_SLOTS, self.width, screened=True)}
        """The uncompiled buffers, by their slots. The least recently used comes first."""
        self._compiled: dict[int, _Buffers] = {}
        if compiled:
            self.release()
            torch._dynamo.config.recompile_limit = 64  # every size of every model counts towards it
            for slots in (MIN_SLOTS << step for step in range(_COMPILED_SIZES)):
                if slots <= self._max_slots:
                    self._compiled[slots] = _Buffers(model, slots, self.width, compiled=True)
                    self._max_slots -= slots

    @property
    def label(self) -> str:
        kind = "CUDA graphs" if self._model.device.type == "cuda" else "static steps"
        return f"compiled {kind}" if self._compiled else kind

    def release(self) -> None:
        self.kept.clear()

    def _buffers(self, length: int) -> _Buffers | None:
        """Finds or makes buffers with room for more than `length` tokens. With None, the reply goes on eagerly."""
        slots = max(MIN_SLOTS, 1 << length.bit_length())
        if slots in self._compiled or slots > self._max_slots:
            return self._compiled.get(slots)
        found = self.kept.pop(slots, None)
        while sum(self.kept) + slots > self._max_slots:
            del self.kept[next(iter(self.kept))]
        try:
            self.kept[slots] = found or _Buffers(self._model, slots, self.width)
        except RuntimeError as error:
            log.warning("There is no graph for %d tokens, so decoding goes on eagerly: %s", slots, first_line(error))
            if not is_out_of_memory(error):
                self._max_slots = slots - 1
        return self.kept.get(slots)

    @contextmanager
    def steps(self, cache: Any, length: int, position: int) -> Iterator[Step]:
        buffers: _Buffers | None = None
        filled = length
        since = length  # where the tokens begin that are in `buffers` and not yet in `cache`

        def hand_back() -> None:
            nonlocal buffers
            if buffers and filled > since:
                buffers.hand_back(cache, since, filled)
            buffers = None

        def step(tokens: Tensor, start: int) -> Tensor:
            nonlocal buffers, filled, since
            filled = start
            place = position + filled - length
            if filled == (buffers.slots if buffers else length):  # the buffers are full, or this is the first step
                hand_back()
                since = filled
                buffers = self._buffers(filled)
                if buffers:
                    buffers.resume(cache, filled, place)
            if buffers:
                logits = buffers(tokens, filled, place)
            else:
                token = tokens[:, :1]
                logits = _logits(self._model, token, torch.full_like(token, place), cache)
            filled += len(logits)
            return logits

        try:
            yield step
        finally:
            hand_back()
