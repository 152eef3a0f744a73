"""Swaps a model's linear layers for ones that run on the int8 kernels."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from backends.local.cpu import between, heap, kernels, weights
from backends.local.cpu.kernels import GROUP, PANEL

_ROUTERS = ("gate", "router", "shared_expert_gate")


class Int8Linear(nn.Module):
    """Stands in for an `nn.Linear`, with its weights packed to int8 for the kernels in linear.c."""

    def __init__(self, source: nn.Linear, dtype: torch.dtype = torch.float32, *, consume: bool = False) -> None:
        """`dtype` is the model's, which the source's weights need not have. `consume` destroys those."""
        super().__init__()
        self.out_features, self.in_features = source.weight.shape
        self._dtype = dtype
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
        for first, rows in weights.blocks(source.weight, consume=consume):  # in fp32, a whole head takes gigabytes
            floats = rows.float().contiguous()
            places = (tensor[first // PANEL].data_ptr() for tensor in (self._weights, self._scales))
            block = kernels.Matrix(*places, None, len(rows), inputs)
            kernels.library().pack(block, floats.data_ptr(), *floats.shape, torch.get_num_threads())

    @property
    def weight(self) -> Tensor:
        """The weights, unpacked to floats on each use, for the few models that read a layer's weights themselves."""
        scales = self._scales.repeat_interleave(GROUP // 2, 1)[..., None]
        whole = (self._weights * scales).transpose(1, 2).reshape(self.matrix.outputs, -1)
        return whole[: self.out_features, : self.in_features].to(self._dtype)

    def forward(self, x: Tensor) -> Tensor:
        rows = math.prod(x.shape[:-1])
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


def is_tower_left_to_torch(dtype: torch.dtype) -> bool:
    """Whether an encoder stays in this dtype. With bf16 instructions, torch runs one at the processor's ceiling."""
    return dtype == torch.bfloat16 and bool(torch.cpu._is_avx512_bf16_supported())


def _stacked_linears(part: nn.Module) -> Iterator[tuple[nn.Module, str]]:
    """Yields the parent and name of each linear layer in a stack of layers, where the time goes.

    Routers are left out, because their choice of experts is too easily tipped.
    """
    stacks = (module for module in part.modules() if isinstance(module, nn.ModuleList))
    for parent in dict.fromkeys(module for stack in stacks for module in stack.modules()):
        names = [name for name, child in parent.named_children() if type(child) is nn.Linear]
        yield from ((parent, name) for name in names if name not in _ROUTERS)


def _heads(model: Any) -> list[tuple[nn.Module, str]]:
    """Returns the parent and name of each place that holds the linear layer that makes the logits."""
    head = model.get_output_embeddings()
    places = [(parent, name) for parent in model.modules() for name, child in parent.named_children() if child is head]
    return places if type(head) is nn.Linear else []


def _replace(whole: nn.Module, places: list[tuple[nn.Module, str]], dtype: torch.dtype) -> None:
    """Puts int8 layers in these places, and frees the float weights that nothing else in `whole` uses."""
    unshared = weights.unshared_addresses(whole)
    for parent, name in places:
        source = getattr(parent, name)
        setattr(parent, name, Int8Linear(source, dtype, consume=source.weight.data_ptr() in unshared))
    heap.keep_freed_memory()


def quantize(model: Any, dtype: torch.dtype, *, everywhere: bool) -> None:
    """Replaces the linear layers of a model that runs in `dtype` with int8 ones, in place.

    Without `everywhere`, only the language model changes.
    """
    part = model if everywhere else model.get_decoder()
    _replace(model, [*_stacked_linears(part), *_heads(model)], dtype)
    between.speed_up(part)


def quantize_tower(tower: nn.Module) -> None:
    """Replaces the linear layers of one fp32 encoder with int8 ones, in place."""
    _replace(tower, list(_stacked_linears(tower)), torch.float32)
    between.speed_up(tower)
