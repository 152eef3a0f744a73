"""The memory plan: one sum that decides a model's precision, placement, context, budgets, caches and graph buffers.

A plan has room for the weights, the keys of one conversation that fills the context, that conversation's picture
features, and the activations of its largest step. So whatever the context admits fits, and stays cached.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from backends.local.cpu.kernels import GROUP
from backends.local.devices.hardware import Hardware
from backends.local.loading.footprint import Footprint, Stack
from backends.planning.budget import CPU_BUDGET, GPU_BUDGET, Budget

MIN_CONTEXT = 2048
GOOD_CONTEXT = 8192
"""Tokens. For less than this, a smaller precision or more GPUs are preferred, and so is a smaller default model."""
RESERVE = {"cuda": 400_000_000, "mps": 400_000_000, "cpu": 1_000_000_000}
"""Bytes on each device for what no tensor of ours holds: kernels and workspaces, or Python and decoded files."""
_FRAGMENTATION = 1.1
_CONTEXT_STEP = 1024
_PATCH_VALUES = 2 * 3 * 16 * 16
_MAX_SPARE = 8_000_000_000
_BYTES = {"fp32": 4, "bf16": 2, "fp16": 2, "int8": 1, "nf4": 0.5625}
_PACKED_BYTES = 1 + 4 / GROUP
"""A weight for the CPU's kernels, with its share of a scale."""


@dataclass(frozen=True, slots=True)
class Wishes:
    """What the user's settings ask of a plan. None leaves a thing to it."""

    precision: str = "auto"
    context: int | None = None
    media_tokens: int | None = None
    cache_bytes: int | None = None
    graphs: bool = False
    whisper_bytes: int = 0
    packed: bool = False
    """Whether the CPU's kernels take the language model's linear layers, in int8."""


@dataclass(frozen=True, slots=True)
class MemoryPlan:
    """How one model is to run on this machine, and the memory that each part of it gets."""

    precision: str
    """How the language model's weights are held: a key of `_BYTES`, or the checkpoint's own method."""
    dtype: str
    """The dtype of activations, the KV cache and all other weights."""
    context: int
    budget: Budget
    chunk: int
    """How many prompt tokens are prefilled in one pass."""
    layers: dict[str, int]
    """How many of the language model's layers each device holds. The first device also holds everything else."""
    weights: dict[str, int]
    peak: dict[str, int]
    """Bytes on each device with every cache full, in the middle of the largest step."""
    needs: int
    """Bytes that the plan requires in all. `peak` also has the spare memory given to longer graphs and other chats."""
    token_bytes: int
    """The KV cache of one token."""
    cross_bytes: int
    """The KV cache that cross-attention holds for a conversation's pictures, at most."""
    prefix_bytes: int
    """Room for the KV caches of all conversations, the one being answered included."""
    feature_bytes: int
    graph_slots: int = 0
    """Tokens that all graph buffers together may hold."""
    kernels: Literal["", "everywhere", "decoder"] = ""
    """Where the CPU's int8 kernels take over."""
    fits: bool = True
    """Whether the model fits. If not, the other fields describe the least that it would need."""
    sure_context: int | None = None
    """The context that the figures are for, when the user has insisted on a longer one."""
    warnings: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """The precision that the model ends up running in, for people."""
        if self.kernels:
            return "int8" if (self.kernels, self.dtype) == ("everywhere", "fp32") else f"{self.dtype} and int8"
        return self.precision if self.precision in _BYTES else self.precision.upper()

    @property
    def graph_tokens(self) -> int:
        """The longest conversation that is decoded from a graph. Buffers come in powers of two."""
        return min(_power_of_two_within(self.graph_slots), self.context)

    def kv_bytes(self, tokens: int) -> int:
        """Returns the most that the KV cache of a conversation of this many tokens takes."""
        return min(tokens, self.context) * self.token_bytes + self.cross_bytes


def plan_memory(model: Footprint, machine: Hardware, wishes: Wishes) -> MemoryPlan:
    """Plans the first way to run the model that has a good context, or else the way with the longest.

    It never raises: if no way fits, the plan's `fits` is false.
    """
    ways = list(_ways(model, machine, wishes))
    plans = list(filter(None, (way.max_context_plan() for way in ways)))
    good = wishes.context or min(GOOD_CONTEXT, model.context)
    if not plans:
        way = replace(ways[-1], devices=ways[0].devices)
        return replace(way.smallest_plan(), context=model.context, budget=way.budget(model.context), fits=False)
    plan = next((plan for plan in plans if plan.context >= good), max(plans, key=lambda plan: plan.context))
    if wishes.context and plan.context < wishes.context:
        warning = f"Only {plan.context:,} tokens of --context {wishes.context} are sure to fit. Longer chats may fail."
        return replace(plan, context=wishes.context, sure_context=plan.context, warnings=(*plan.warnings, warning))
    return plan


def _ways(model: Footprint, machine: Hardware, wishes: Wishes) -> Iterator["_Way"]:
    """Yields the ways to run the model, best first.

    16 bits come before NF4, and one GPU before all of them, which take turns and have no graphs.
    """
    if wishes.precision != "auto":
        precisions = [wishes.precision]
    elif model.stored:
        precisions = [machine.half]
    elif machine.kind == "cuda":
        # Never int8, which bitsandbytes runs three times slower than NF4.
        precisions = [machine.half, "nf4"] if model.quantizable else [machine.half]
    else:
        precisions = list(dict.fromkeys([machine.native, machine.half]))
    devices = sorted(machine.free, key=lambda device: -machine.free[device])
    for precision in precisions:
        dtype = machine.native if precision in ("nf4", "int8") else precision
        if dtype == "fp16" and model.overflows_fp16:
            dtype = "bf16"  # slow on an old GPU, but not NaN
            precision = precision.replace("fp16", "bf16")
        for count in sorted({1, len(devices)}):
            yield _Way(model, machine, wishes, precision, dtype, tuple(devices[:count]))


@dataclass(frozen=True, slots=True)
class _Way:
    """One precision on one set of devices, and what each length of context takes there."""

    model: Footprint
    machine: Hardware
    wishes: Wishes
    precision: str
    dtype: str
    devices: tuple[str, ...]

    def max_context_plan(self) -> MemoryPlan | None:
        """Returns the plan with the longest context that fits, if any does."""
        steps = range(self.model.context // _CONTEXT_STEP * _CONTEXT_STEP, MIN_CONTEXT - 1, -_CONTEXT_STEP)
        for context in (self.model.context, *steps):
            if layers := self._spread(context):
                return self._with_spare(self._plan(context, layers))
        return None

    def smallest_plan(self) -> MemoryPlan:
        """Returns the plan for the shortest useful context on one device, whether or not it fits."""
        return self._plan(min(MIN_CONTEXT, self.model.context), {self.devices[0]: self.model.text.layers})

    def budget(self, context: int) -> Budget:
        usual = CPU_BUDGET if self.machine.kind == "cpu" else GPU_BUDGET
        return usual.within(context, self.wishes.media_tokens)

    # What a context takes

    @property
    def _value_bytes(self) -> int:
        return int(_BYTES[self.dtype])

    @property
    def _token_bytes(self) -> int:
        return self.model.kv_per_token * self._value_bytes

    @property
    def _cross_bytes(self) -> int:
        return self.model.cross_tokens * self.model.cross_kv_per_token * self._value_bytes

    @property
    def _has_graphs(self) -> bool:
        is_possible = self.model.cached and not self.model.cross_tokens and self.precision != "int8"
        return self.wishes.graphs and is_possible and len(self.devices) == 1

    def _chunk(self, context: int) -> int:
        """Returns how many tokens to prefill in one pass. Larger chunks are faster on a GPU, and take more memory."""
        if self.machine.kind == "cpu" or not self._is_attention_fused:
            return 512
        return min(max(context // 8, 512), 2048)

    @property
    def _is_attention_fused(self) -> bool:
        """Whether attention runs without holding every score. Before Ampere, in bf16, it does not."""
        return self.machine.kind != "cuda" or self.machine.fast_bf16 or self.dtype != "bf16"

    def _weights(self, layers: int, *, is_first: bool) -> int:
        """Returns the bytes of weights on a device with so many layers. The first also has all those outside them."""
        model = self.model
        total = model.stored_bytes or model.linear * _BYTES[self.precision] + model.other * self._value_bytes
        if self.wishes.packed:  # a tower may be packed too, which leaves a margin
            total = (model.linear + model.head) * _PACKED_BYTES + model.other * self._value_bytes
        outside = min((model.linear + model.other - model.in_layers) * self._value_bytes, total)
        return math.ceil((total - outside) * layers / model.text.layers + outside * is_first)

    def _kv_cache(self, context: int) -> float:
        """Returns the bytes of one full conversation's KV cache, plus graph buffers for half of the context."""
        copies = (2 if self.model.has_running_state else 1) + (0.5 if self._has_graphs else 0)
        return context * self._token_bytes * copies + self._cross_bytes

    def _features(self, context: int) -> int:
        """Returns the bytes of picture features for a context that is all pictures."""
        return (context + self.model.cross_tokens) * self.model.features_per_token * self._value_bytes

    def _pass(self, stack: Stack, tokens: int, keys: int, *, holds_scores: bool = False) -> float:
        """Estimates the bytes of one layer's activations, which the next layer's replace.

        The factors are from `benchmarks/memory.py`.
        """
        size = self._value_bytes
        scores = 0 if self._is_attention_fused and not holds_scores else 12 * stack.heads * tokens * keys
        return tokens * (size * (3 * stack.mlp + 8 * stack.hidden) + 16 * stack.hidden) + scores

    def _text_pass(self, context: int) -> float:
        """Estimates the working memory of the largest prefill chunk, at the end of a full context."""
        model, size = self.model, self._value_bytes
        max_item_tokens = context // 2 if model.peaks.follow_context else context
        tokens = max(self._chunk(context), min(model.peaks.tokens, max_item_tokens)) if model.cached else context
        keys = context + model.cross_tokens
        # A mask comes in three forms, and under one every head gets its own copy of a layer's keys and values.
        attention = keys * (tokens * (1 + 2 * size) + 4 * model.text.hidden * size)
        state = 100 * tokens * model.text.hidden if model.has_running_state else 0  # it is worked out in fp32
        unpacked = 0 if self.precision == self.dtype else 2 * model.text.mlp * model.text.hidden * size
        return self._pass(model.text, tokens, keys) + attention + state + unpacked

    def _tower_pass(self, context: int) -> float:
        """Estimates the working memory of encoding the largest batch of patches."""
        peaks = self.model.peaks
        patches = min(peaks.patches, 4 * (context // 2)) if peaks.follow_context else peaks.patches
        pixels = patches * _PATCH_VALUES * self._value_bytes
        layer = self._pass(self.model.tower, patches, patches, holds_scores=peaks.holds_scores)
        return layer + pixels + peaks.extra_bytes

    def _peak(self, context: int, layers: int, *, is_first: bool) -> int:
        """Returns the most bytes in use on a device that holds so many of the layers."""
        working = self._text_pass(context)
        if is_first:
            # Features are held while they are fed, and the cache keeps those of one budget besides.
            working = max(working, self._tower_pass(context)) + 1.5 * self._features(context)
        tensors = working + self._kv_cache(context) * layers / self.model.text.layers
        fixed = RESERVE[self.machine.kind] + self.wishes.whisper_bytes * is_first
        return math.ceil(self._weights(layers, is_first=is_first) + tensors * _FRAGMENTATION + fixed)

    # Placing it

    def _spread(self, context: int) -> dict[str, int] | None:
        """Deals each layer to the device with the most room left. Returns the counts, or None if they do not fit."""
        first = self.devices[0]
        layers = dict.fromkeys(self.devices, 0)

        def room(device: str, more: int) -> int:
            return self.machine.free[device] - self._peak(context, layers[device] + more, is_first=device == first)

        for _ in range(self.model.text.layers):
            layers[max(self.devices, key=lambda device: room(device, 1))] += 1
        used = {device: count for device, count in layers.items() if count or device == first}
        return used if all(room(device, 0) >= 0 for device in used) else None

    def _plan(self, context: int, layers: dict[str, int]) -> MemoryPlan:
        first = self.devices[0]
        peak = {device: self._peak(context, count, is_first=device == first) for device, count in layers.items()}
        return MemoryPlan(
            precision=self.model.stored if self.model.stored_bytes else self.precision,
            dtype=self.dtype,
            context=context,
            budget=self.budget(context),
            chunk=self._chunk(context),
            layers=layers,
            weights={device: self._weights(count, is_first=device == first) for device, count in layers.items()},
            peak=peak,
            needs=sum(peak.values()),
            token_bytes=self._token_bytes,
            cross_bytes=self._cross_bytes,
            prefix_bytes=context * self._token_bytes + self._cross_bytes,
            feature_bytes=self._features(context) // 2,
            graph_slots=context // 2 if self._has_graphs else 0,
        )

    # Sharing out what is left

    def _left(self, plan: MemoryPlan) -> int:
        """Returns the bytes of tensors that could still be added to every one of the plan's devices."""
        return int(min(self.machine.free[device] - peak for device, peak in plan.peak.items()) / _FRAGMENTATION)

    def _with_spare(self, plan: MemoryPlan) -> MemoryPlan:
        """Shares out the memory that the plan leaves: first to longer graphs, and then to the caches."""
        if self._has_graphs:
            plan = self._with_longer_graphs(plan)
        return self._with_sized_caches(plan)

    def _with_longer_graphs(self, plan: MemoryPlan) -> MemoryPlan:
        affordable = plan.graph_slots + self._left(plan) // self._token_bytes
        max_buffer = 1 << (max(plan.context, 1024) - 1).bit_length()
        # Past the longest buffer, more slots let the short ones stay instead of being captured again.
        slots = min(affordable, max_buffer + 8192) if affordable > max_buffer else _power_of_two_within(affordable)
        return _grown(replace(plan, graph_slots=slots), (slots - plan.graph_slots) * self._token_bytes)

    def _with_sized_caches(self, plan: MemoryPlan) -> MemoryPlan:
        """Sizes the caches by --cache-mb, or else adds a third of what is left. Features get a quarter of either."""
        own = plan.prefix_bytes + plan.feature_bytes
        left = self._left(plan)
        asked = self.wishes.cache_bytes
        if asked is not None and asked <= own:
            return replace(plan, prefix_bytes=asked - asked // 4, feature_bytes=asked // 4)
        spare = min(left // 3, _MAX_SPARE) if asked is None else min(asked - own, left)
        if asked is not None and spare < asked - own:
            plan = replace(plan, warnings=(f"Only {(own + spare) // 10**6:,} MB of --cache-mb fit, and are used.",))
        prefixes = plan.prefix_bytes + spare - spare // 4
        features = plan.feature_bytes + spare // 4
        return _grown(replace(plan, prefix_bytes=prefixes, feature_bytes=features), spare)


def _power_of_two_within(number: int) -> int:
    """Rounds down to a power of two. Zero stays zero."""
    return (1 << number.bit_length()) >> 1


def _grown(plan: MemoryPlan, tensor_bytes: int) -> MemoryPlan:
    """Returns the plan with so many more bytes of tensors in the peak of each device."""
    more = int(tensor_bytes * _FRAGMENTATION)
    return replace(plan, peak={device: peak + more for device, peak in plan.peak.items()})
