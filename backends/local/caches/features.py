"""The feature cache: each picture goes through the vision tower once."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from cachetools import LRUCache

from backends.items import Item
from backends.local.adapters.patch import Patch
from backends.local.cpu import heap
from backends.local.family import Family, Tensors
from backends.local.inputs.tokenized import Span
from backends.protocol import Report
from messages.events import Progress

_MAX_HASHED_BYTES = 16_000_000


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    """Yields every tensor in a nest of mappings, lists and tuples."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(inner)


def size_in_bytes(value: Any) -> int:
    """Returns the memory that the tensors in a nested value hold. Storage that several share counts once."""
    storages = (tensor.untyped_storage() for tensor in _tensors(value))
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def _digest(item: Item, batch: Tensors) -> bytes | None:
    """Hashes what goes into the tower, so that a tile or frame that repeats is encoded once.

    Sound and very large batches are not hashed, and get None.
    """
    if item.sound or sum(tensor.nbytes for tensor in _tensors(batch)) > _MAX_HASHED_BYTES:
        return None
    digest = hashlib.sha256(item.modality.encode())
    for name, value in sorted(batch.items()):
        digest.update(repr((name, value.shape if isinstance(value, torch.Tensor) else value)).encode())
        for tensor in _tensors(value):
            digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.digest()


def on_device(model: Any, tensors: Tensors) -> Tensors:
    """Moves tensors to the model's device, and casts those of floating point to its dtype."""
    return {
        name: value.to(model.device, model.dtype if value.is_floating_point() else value.dtype)
        if isinstance(value, torch.Tensor)
        else value
        for name, value in tensors.items()
    }


class FeatureCache:
    """Encodes one model's items, and keeps the most recently used features in `kept`, which others may share."""

    def __init__(self, family: Family, model: Any, kept: LRUCache[object, Tensors], patch: Patch) -> None:
        self._family, self._model = family, model
        self._kept = kept
        """Whole items by their adapter, whose processor may size them otherwise, and single tiles by their digest."""
        self._adapter = patch.name
        self._tower = patch.name if patch.changes_features else ""

    def get(self, spans: Sequence[Span], report: Report, *, no_cache: bool = False) -> dict[Item, Tensors]:
        """Returns the features of each span's item, encoding those that are not cached. `no_cache` keeps none."""
        found = {span.item: kept for span in spans if (kept := self._kept.get((self._adapter, span.item))) is not None}
        missing = {span.item: span.name for span in spans if span.item not in found}
        tiles: dict[bytes, Tensors] = {}
        for done, (item, name) in enumerate(missing.items()):
            label = f"{'Listening to' if item.modality == 'audio' else 'Looking at'} {name}"
            report(Progress(label, done / len(missing)))
            _, tensors = self._family.read(item)
            heap.give_back()
            batches = list(self._family.batches(tensors))
            encoded = []
            for batch in batches:
                encoded.append(self._encode(item, batch, tiles, no_cache))
                report(Progress(label, (done + len(encoded) / len(batches)) / len(missing)))
            found[item] = self._family.join_features(encoded)
            self._keep((self._adapter, item), found[item], no_cache)
        if missing:
            heap.give_back()
        return found

    def _encode(self, item: Item, batch: Tensors, tiles: dict[bytes, Tensors], no_cache: bool) -> Tensors:
        """Encodes one batch, unless the same pixels are in the cache or among this request's `tiles`."""
        digest = _digest(item, batch)
        features = (tiles.get(digest) or self._kept.get((self._tower, digest))) if digest else None
        if not features:
            features = self._family.encode(self._model, item, on_device(self._model, batch))
        if digest:
            tiles[digest] = features
            self._keep((self._tower, digest), features, no_cache)
        return features

    def _keep(self, key: tuple[str, Item | bytes], features: Tensors, no_cache: bool) -> None:
        if not no_cache and size_in_bytes(features) <= self._kept.maxsize:
            self._kept[key] = features
