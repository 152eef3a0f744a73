"""The feature cache: each picture goes through the vision tower once."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from cachetools import LRUCache

from backends.items import Item
from backends.local.family import Family, Tensors
from backends.local.prompt import Span
from backends.protocol import Report
from messages.events import Progress


def size_in_bytes(value: Any) -> int:
    if isinstance(value, torch.Tensor):
        return value.untyped_storage().nbytes()
    if isinstance(value, Mapping | list | tuple):
        return sum(map(size_in_bytes, value.values() if isinstance(value, Mapping) else value))
    return 0


def join(parts: Sequence[Any], name: str = "") -> Any:
    """Features of several items or tiles, as the model would have made them in one call."""
    first = parts[0]
    if len(parts) == 1 or name == "visual_indicator_features":  # Ovis2's are the same for every picture
        return first
    if isinstance(first, Mapping):
        keys = dict.fromkeys(key for part in parts for key in part)
        return type(first)(**{key: join([part[key] for part in parts if key in part], key) for key in keys})
    if isinstance(first, torch.Tensor):
        return torch.cat(list(parts))
    if first and not isinstance(first[0], torch.Tensor):  # Qwen3-VL has a list of items for each of several layers
        return [join(layer) for layer in zip(*parts, strict=True)]
    return [tensor for part in parts for tensor in part]


def on_device(model: Any, tensors: Tensors) -> Tensors:
    return {
        name: value.to(model.device, model.dtype if value.is_floating_point() else value.dtype)
        if isinstance(value, torch.Tensor)
        else value
        for name, value in tensors.items()
    }


class FeatureCache:
    def __init__(self, family: Family, model: Any, most_bytes: int) -> None:
        self._family, self._model = family, model
        self._kept = LRUCache[Item, Tensors](most_bytes, size_in_bytes)

    def clear(self) -> None:
        self._kept.clear()

    def get(self, spans: Sequence[Span], report: Report, *, once: bool = False) -> dict[Item, Tensors]:
        found = {span.item: self._kept[span.item] for span in spans if span.item in self._kept}
        missing = {span.item: span.name for span in spans if span.item not in found}
        for done, (item, name) in enumerate(missing.items()):
            label = f"{'Listening to' if item.modality == 'audio' else 'Looking at'} {name}"
            report(Progress(label, done / len(missing)))
            batches, encoded = list(self._family.batches(self._family.read(item)[1])), []
            for batch in batches:
                encoded.append(self._family.encode(self._model, item, on_device(self._model, batch)))
                report(Progress(label, (done + len(encoded) / len(batches)) / len(missing)))
            found[item] = join(encoded)
            if not once and size_in_bytes(found[item]) <= self._kept.maxsize:
                self._kept[item] = found[item]
        return found
