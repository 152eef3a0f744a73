"""Swaps a model's linear layers for ones that run on the int8 kernels."""

import ctypes
import math
import mmap
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from backends.local.cpu import between, kernels
from backends.local.cpu.kernels import GROUP, PANEL

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_BLOCK = 256 * PANEL
_FEW_ROWS = 8
"""Up to here a product is bound by reading its weights, and int8 wins on any processor."""
_ROUTERS = ("gate", "router", "shared_expert_gate")


class Int8Linear(nn.Module):
    """Stands in for an `nn.Linear`, with its weights packed to int8 for the kernels in linear.c."""

    def __init__(self, source: nn.Linear, *, keep: bool) -> None:
        """With `keep`, the source stays and takes the prefill, where torch has wider instructions than ours."""
        super().__init__()
        self.out_features, self.in_features = source.weight.shape
        self.source = source if keep else None
        self._dtype = source.weight.dtype
        outputs = math.ceil(self.out_features / PANEL) * PANEL
        inputs = math.ceil(self.in_features / GROUP) * GROUP
        self._weights = torch.zeros(outputs // PANEL, inputs // 2, PANEL, 2, dtype=torch.int8)
        self._scales = torch.zeros(outputs // PANEL, inputs // GROUP, PANEL, dtype=torch.float32)
        self._bias = torch.zeros(outputs, dtype=torch.float32)
        self.bias = source.bias
        if source.bias is not None:
            self._bias[: self.out_features] = source.bias.detach()
        pointers = (tensor.data_ptr() for tensor in (self._weights, self._scales, self._bias))
        self.matrix = kernels.Matrix(*pointers, outputs, inputs)
        for first in range(0, self.out_features, _BLOCK):  # in fp32, a whole head would take gigabytes
            floats = source.weight.detach()[first : first + _BLOCK].float().contiguous()
            places = (tensor[first // PANEL].data_ptr() for tensor in (self._weights, self._scales))
            block = kernels.Matrix(*places, None, _BLOCK, inputs)
            kernels.library().pack(block, floats.data_ptr(), *floats.shape, torch.get_num_threads())

    @property
    def weight(self) -> Tensor:
        """The weights, unpacked to floats on each use, for the few models that read a layer's weights themselves."""
        scales = self._scales.repeat_interleave(GROUP // 2, 1)[..., None]
        whole = (self._weights * scales).transpose(1, 2).reshape(self.matrix.outputs, -1)
        return whole[: self.out_features, : self.in_features].to(self._dtype)

    def forward(self, x: Tensor) -> Tensor:
        rows = math.prod(x.shape[:-1])
        if self.source is not None and rows > _FEW_ROWS:
            return self.source.forward(x)
        if x.shape[-1] != self.in_features or not x.is_cpu:
            raise ValueError(f"A layer of {self.in_features} inputs on the CPU was given {x.shape} on {x.device}.")
        floats = x.float().contiguous()
        y = floats.new_empty(*x.shape[:-1], self.matrix.outputs)
        quantized = torch.empty(rows + kernels.TILE_ROWS, self.matrix.inputs, dtype=torch.int16)
        scales = floats.new_empty(rows)
        kernels.library().linear(
            self.matrix, floats.data_ptr(), rows, self.in_features, y.data_ptr(),
            quantized.data_ptr(), scales.data_ptr(), torch.get_num_threads(),
        )  # fmt: skip
        if y.shape[-1] != self.out_features:  # the outputs were padded to whole panels
            y = y[..., : self.out_features].contiguous()
        return y.to(x.dtype)


def has_wider_products(dtype: torch.dtype) -> bool:
    """Whether torch multiplies large matrices faster than the kernels do, as it does with bf16 instructions."""
    return dtype == torch.bfloat16 and bool(torch.cpu._is_avx512_bf16_supported())


def _stacked_linears(part: nn.Module) -> Iterator[tuple[nn.Module, str]]:
    """Yields the parent and name of each linear layer in a stack of layers, where the time goes.

    Routers are left out, because their choice of experts is too easily tipped.
    """
    stacks = (module for module in part.modules() if isinstance(module, nn.ModuleList))
    for parent in dict.fromkeys(module for stack in stacks for module in stack.modules()):
        names = [name for name, child in parent.named_children() if type(child) is nn.Linear]
        yield from ((parent, name) for name in names if name not in _ROUTERS)


def quantize(model: Any, *, everywhere: bool) -> None:
    """Replaces the model's linear layers with int8 ones, in place.

    Without `everywhere`, only the language model changes, and its layers keep their float weights for the prefill.
    """
    places = list(_stacked_linears(model if everywhere else model.get_decoder()))
    uses = [weight.data_ptr() for _, weight in model.named_parameters(remove_duplicate=False)]
    for parent, name in places:
        source = getattr(parent, name)
        setattr(parent, name, Int8Linear(source, keep=not everywhere))
        if everywhere and uses.count(source.weight.data_ptr()) == 1:
            _release(source.weight)
    head = model.get_output_embeddings()
    if type(head) is nn.Linear:
        for parent in list(model.modules()):
            names = [name for name, child in parent.named_children() if child is head]
            for name in names:
                setattr(parent, name, Int8Linear(head, keep=False))
    if everywhere:
        between.speed_up(model)
    _keep_freed_memory()


def quantize_tower(tower: nn.Module) -> None:
    """Replaces the linear layers of one encoder with int8 ones, in place. None of its weights may be tied."""
    for parent, name in list(_stacked_linears(tower)):
        source = getattr(parent, name)
        setattr(parent, name, Int8Linear(source, keep=False))
        _release(source.weight)
    between.speed_up(tower)
    _keep_freed_memory()


def _keep_freed_memory() -> None:
    """Tells glibc to keep freed memory. Otherwise each layer has to fault its activations' pages in again."""
    if tune := getattr(ctypes.CDLL(None), "mallopt", None):
        tune(_M_MMAP_THRESHOLD, 16 << 20)
        tune(_M_TRIM_THRESHOLD, 128 << 20)


def _release(weight: Tensor) -> None:
    """Gives a weight's pages back to the system.

    Dropping the tensor would not: weights are views of one mapped file, which stays for as long as any is in use.
    """
    start = math.ceil(weight.data_ptr() / mmap.PAGESIZE) * mmap.PAGESIZE
    size = (weight.data_ptr() + weight.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if size > 0 and weight.is_contiguous():
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
