"""The prefix cache: the keys and values of recent conversations, so a follow-up feeds only what is new."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

from backends.local.features import size_in_bytes
from backends.local.prompt import Prompt

_CROPPABLE = {"full_attention", "sliding_attention", "chunked_attention"}


@dataclass(frozen=True, slots=True, eq=False)
class _Entry:
    owner: str
    marks: list[object]
    """What the cache really holds, token by token. See `Family.cache_marks`."""
    settled: int
    cache: Any
    size: int


def _shared(first: Sequence[object], second: Sequence[object]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))


class PrefixCache:
    def __init__(self, config: Any, most_bytes: int) -> None:
        self._config, self._most_bytes = config.get_text_config(decoder=True), most_bytes
        self._entries: list[_Entry] = []
        self.croppable = set(getattr(self._config, "layer_types", None) or ()) <= _CROPPABLE
        """Linear attention keeps a running state, which can be used only at the length it was saved at."""

    def clear(self) -> None:
        self._entries.clear()

    def take(self, owner: str, prompt: Prompt, marks: list[object]) -> tuple[Any, int]:
        """A cache that the caller may extend, and how many of the prompt's tokens it holds."""
        matches = {entry: self._usable(entry, prompt, marks) for entry in self._entries if entry.owner == owner}
        best = max(matches, key=lambda entry: matches[entry], default=None)
        if best is None or not matches[best]:
            # With no config, sliding-window layers keep every position, which is what lets them be cropped.
            return DynamicCache() if self.croppable else DynamicCache(config=self._config), 0
        self._entries.remove(best)
        # The entry of this conversation's last turn is about to be replaced. Another's stays, as recently used.
        if not self.croppable or matches[best] < best.settled:
            self._entries.append(best)
        return self._copy(best.cache, matches[best]), matches[best]

    def keep(self, owner: str, prompt: Prompt, marks: list[object], cache: Any) -> None:
        """`cache` must hold `marks` in every layer. Anything after them is dropped."""
        cache = self._copy(cache, len(marks))
        size = sum(size_in_bytes(vars(layer)) for layer in cache.layers)
        if marks and size <= self._most_bytes:
            self._entries = [entry for entry in self._entries if (entry.owner, entry.marks) != (owner, marks)]
            self._entries.append(_Entry(owner, marks, min(prompt.settled, len(marks)), cache, size))
            while sum(entry.size for entry in self._entries) > self._most_bytes:
                del self._entries[0]

    def _usable(self, entry: _Entry, prompt: Prompt, marks: list[object]) -> int:
        length = min(_shared(entry.marks, marks), len(marks) - 1)  # the last token has to run, for its logits
        length = next((span.start for span in prompt.spans if span.start < length < span.end), length)
        return length if self.croppable or length == len(entry.marks) else 0

    def _copy(self, cache: Any, length: int) -> Any:
        """Attention layers never write into their tensors, so a copy can share them."""
        picture_layers = getattr(self._config, "cross_attention_layers", ())
        twin = copy.copy(cache)
        twin.layers = [copy.copy(one) if type(one) is DynamicLayer else copy.deepcopy(one) for one in cache.layers]
        for index, layer in enumerate(twin.layers):
            if self.croppable and index not in picture_layers:
                layer.crop(min(length - layer.get_seq_length(), 0))
        return twin
