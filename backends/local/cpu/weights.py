"""Keeps one copy of a model's weights in memory while they are loaded for the int8 kernels.

A checkpoint is mapped from its file, and takes memory only where it has been read. `from_pretrained` would convert all
of it to the model's dtype at once, and hold both forms. So the large weights are left as they are stored, and each is
given back as soon as it has been packed or converted.
"""

import ctypes
import math
import mmap
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from backends.local.cpu.kernels import PANEL

_BLOCK_ROWS = 256 * PANEL


@contextmanager
def left_as_stored(model_class: Any) -> Iterator[list[str]]:
    """Has `from_pretrained` leave untied matrices unread. It gives a list that gets the names of their layers."""
    names: list[str] = []

    def dtype_plan(model: Any, dtype: torch.dtype) -> dict[str, torch.dtype | None]:
        if own_plan := super(model_class, model)._get_dtype_plan(dtype):  # some of its layers need fp32
            return dict(own_plan)
        tied = {name for pair in model.all_tied_weights_keys.items() for name in pair}
        layers = {name: layer for name, layer in model.named_modules() if type(layer) in (nn.Linear, nn.Embedding)}
        names.extend(name for name in layers if f"{name}.weight" not in tied and layers[name].weight.dtype == dtype)
        return {f"^{name}.weight$": None for name in names}

    model_class._get_dtype_plan = dtype_plan  # private in transformers
    try:
        yield names
    finally:
        del model_class._get_dtype_plan


def convert(model: nn.Module, names: list[str], dtype: torch.dtype) -> None:
    """Converts the weights of the named layers to `dtype`, unless the kernels have taken them."""
    unshared = unshared_addresses(model)
    for name in names:
        weight = dict(model.get_submodule(name).named_parameters()).get("weight")
        if weight is not None and weight.dtype != dtype:
            converted = torch.empty_like(weight, dtype=dtype)
            for first, block in blocks(weight, consume=weight.data_ptr() in unshared):
                converted[first : first + len(block)] = block
            weight.data = converted


def unshared_addresses(model: nn.Module) -> set[int]:
    """Returns the addresses of the weights that only one layer uses."""
    uses = Counter(weight.data_ptr() for _, weight in model.named_parameters(remove_duplicate=False))
    return {address for address, count in uses.items() if count == 1}


def blocks(weight: Tensor, *, consume: bool) -> Iterator[tuple[int, Tensor]]:
    """Yields a matrix in blocks of rows, each after its first row's number. With `consume`, each is then destroyed."""
    for first in range(0, len(weight), _BLOCK_ROWS):
        block = weight.detach()[first : first + _BLOCK_ROWS]
        yield first, block
        if consume:
            _release(block)


def _release(weight: Tensor) -> None:
    """Gives a weight's pages back to the system. Its values must not be used again.

    Dropping the tensor would not: weights are views of one mapped file, which stays for as long as any is in use.
    """
    start = math.ceil(weight.data_ptr() / mmap.PAGESIZE) * mmap.PAGESIZE
    size = (weight.data_ptr() + weight.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if size > 0 and weight.is_contiguous():
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
