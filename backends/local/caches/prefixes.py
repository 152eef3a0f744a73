"""The prefix cache: the keys and values of recent conversations, so a follow-up feeds only what is new."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from transformers import DynamicCache

from backends.local.caches.features import size_in_bytes
from backends.local.caches.kv_cache import GrowingLayer, capacity_for, copy_cache, empty_cache
from backends.local.inputs.tokenized import Prompt
from backends.local.loading.memory import MemoryPlan

_CROPPABLE = {"full_attention", "sliding_attention", "chunked_attention"}
_COPIES_PER_PREFILL = 32
"""About how many tokens of a cache a CPU copies in the time that it takes to prefill one."""


@dataclass(frozen=True, slots=True, eq=False)
class _Entry:
    """One conversation's KV cache, with its size in bytes. For `settled`, see `PrefixCache.keep`."""

    owner: Hashable
    """Whose it is: the visitor, with the adapter that made it."""
    cache_keys: list[object]
    """What the cache really holds, token by token. See `Family.cache_keys`."""
    settled: int
    cache: Any
    size: int


def _shared(first: Sequence[object], second: Sequence[object]) -> int:
    """Returns the length of the common prefix."""
    for at, (left, right) in enumerate(zip(first, second, strict=False)):
        if left != right:
            return at
    return min(len(first), len(second))


class PrefixCache:
    """Keeps the KV caches of recent conversations, each for its owner alone.

    The entries and the turn in progress share the plan's `prefix_bytes`. The newest entry always stays.
    """

    def __init__(self, config: Any, plan: MemoryPlan, uncropped_layers: Sequence[int]) -> None:
        self._config, self._plan = config.get_text_config(decoder=True), plan
        self._uncropped_layers = uncropped_layers
        self._entries: list[_Entry] = []
        """The least recently used comes first."""
        self.croppable = set(getattr(self._config, "layer_types", None) or ()) <= _CROPPABLE
        """Whether a cache can be cut back. Linear attention's running state is good only at the length it was saved."""

    def clear(self) -> None:
        self._entries.clear()

    def empty(self) -> Any:
        """Makes an empty KV cache of the kind that this model needs."""
        return empty_cache(self._plan.context) if self.croppable else DynamicCache(config=self._config)

    def take(
        self, owner: Hashable, prompt: Prompt, cache_keys: list[object], reply_tokens: int, *, no_cache: bool = False
    ) -> tuple[Any, int]:
        """Returns a KV cache that the caller may extend, and how many of the prompt's tokens it already holds.

        Older entries go, until there is room for the whole prompt and `reply_tokens` more.
        """
        needed = self._plan.kv_bytes(capacity_for(len(cache_keys) + reply_tokens))
        matches = {entry: self._usable(entry, prompt, cache_keys) for entry in self._entries if entry.owner == owner}
        best = max(reversed(matches), key=matches.__getitem__, default=None)  # of equals, the most recent
        if best is None or not matches[best]:
            self._evict(needed)
            return self.empty(), 0
        held = matches[best]
        self._entries.remove(best)
        # The entry of this conversation's last turn is taken over, as is one whose own end is sooner read again than
        # the rest is copied. Any other is copied, if there is room for both.
        loses_little = (len(best.cache_keys) - held) * _COPIES_PER_PREFILL <= held
        goes_on = self.croppable and (held >= best.settled or loses_little) and not no_cache
        if goes_on or best.size + needed > self._plan.prefix_bytes:
            self._evict(max(needed, best.size))
            return self._cropped(best.cache, held), held
        self._entries.append(best)
        self._evict(needed)
        return self._cropped(copy_cache(best.cache), held), held

    def make_room(self, cache: Any, length: int) -> None:
        """Grows a cache to `length` tokens at once. Chunk by chunk, it would be copied often and fragment the heap."""
        for index, layer in enumerate(cache.layers):
            if isinstance(layer, GrowingLayer) and layer.is_initialized and index not in self._uncropped_layers:
                layer.reserve(length)

    def _evict(self, room: int) -> None:
        """Drops the oldest entries until `room` bytes are free, or none is left."""
        while self._entries and sum(entry.size for entry in self._entries) + room > self._plan.prefix_bytes:
            del self._entries[0]

    def keep(self, owner: Hashable, cache_keys: list[object], cache: Any, settled: int) -> None:
        """Stores a KV cache, which must hold `cache_keys` in every layer. Anything after them is dropped.

        A later prompt that shares `settled` tokens is this conversation going on, and takes the entry over.
        """
        cache = self._cropped(cache, len(cache_keys)) if self.croppable else copy_cache(cache)
        size = size_in_bytes([vars(layer) for layer in cache.layers])
        if cache_keys and self._plan.prefix_bytes:
            self._entries = [entry for entry in self._entries if (entry.owner, entry.cache_keys) != (owner, cache_keys)]
            self._evict(size)
            self._entries.append(_Entry(owner, cache_keys, min(settled, len(cache_keys)), cache, size))

    def _usable(self, entry: _Entry, prompt: Prompt, cache_keys: list[object]) -> int:
        """Returns how many of the prompt's tokens the entry can supply. The count never ends inside an item."""
        max_length = len(cache_keys) - 1  # the last token has to run, for its logits
        length = min(_shared(entry.cache_keys, cache_keys), max_length)
        length = next((span.start for span in prompt.spans if span.start < length < span.end), length)
        return length if self.croppable or length == len(entry.cache_keys) else 0

    def _cropped(self, cache: Any, length: int) -> Any:
        """Cuts the cache back to `length` tokens, in place, if it is of a kind that can be."""
        if not self.croppable:
            return cache
        for index, layer in enumerate(cache.layers):
            if index not in self._uncropped_layers:
                layer.crop(min(length - layer.get_seq_length(), 0))
            layer.own()
        return cache
