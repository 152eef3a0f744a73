"""Speeds up what lies between an int8 model's linear layers: attention, the activation and the layout of its states."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.activations import GELUTanh
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from backends.local.cpu import kernels

_MIN_QUERIES = 16
"""For each KV head. The kernel gives each query a lane, and with fewer, most lanes would be idle."""
_MAX_HEAD = 256
"""The kernel's buffers are on the stack."""
_EXTRAS = ("dropout", "position_bias", "softcap", "output_attentions")


class _Gelu(nn.Module):
    """Stands in for GELU in its tanh form."""

    def forward(self, x: Tensor) -> Tensor:
        floats = x.float().contiguous()
        y = torch.empty_like(floats)
        kernels.library().gelu_tanh(floats.data_ptr(), y.data_ptr(), y.numel(), torch.get_num_threads())
        return y.to(x.dtype)


def _ends(queries: int, keys: int, mask: Tensor | None, *, is_causal: bool) -> Tensor | None:
    """Returns how many keys each query attends to. None unless those are always the first keys, and at least one."""
    if mask is None:
        ends = torch.arange(1, queries + 1).clamp(max=keys) if is_causal else torch.full((queries,), keys)
        return ends.int()
    if mask.dtype != torch.bool or mask.shape != (1, 1, queries, keys):
        return None
    mask = mask[0, 0]
    has_gaps = (mask[:, 1:] > mask[:, :-1]).any() or not mask[:, 0].all()
    return None if has_gaps else mask.sum(-1, dtype=torch.int32)


def _fits(query: Tensor, key: Tensor, value: Tensor) -> bool:
    """Whether the kernel takes states of these shapes, each (batch, heads, tokens, head)."""
    batch, heads, tokens, head = query.shape
    is_plain = all(one.dtype == torch.float32 and one.is_cpu and one.stride(-1) == 1 for one in (query, key, value))
    is_alike = key.shape == value.shape and (key.shape[0], key.shape[3]) == (batch, head) and heads % key.shape[1] == 0
    is_worthwhile = tokens > 1 and tokens * heads >= _MIN_QUERIES * key.shape[1] and key.numel() > 0
    return is_plain and is_alike and is_worthwhile and head % kernels.STRIP == 0 and head <= _MAX_HEAD


def attention(query: Tensor, key: Tensor, value: Tensor, ends: Tensor, scaling: float) -> Tensor:
    """Attends from each token to the first `ends[token]` keys. The result is (batch, tokens, heads, head)."""
    batch, heads, tokens, head = query.shape
    out = query.new_empty(batch, tokens, heads, head)
    for *states, target in zip(query, key, value, out, strict=True):
        described = (kernels.States(one.data_ptr(), *one.shape[:2], *one.stride()[:2]) for one in states)
        kernels.library().attention(
            *described, ends.data_ptr(), target.data_ptr(), head, scaling, torch.get_num_threads()
        )
    return out


def _is_set(argument: object) -> bool:
    return isinstance(argument, Tensor) or bool(argument)


def _attention_forward(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **more: Any
) -> Any:
    """Stands in for transformers' "sdpa". It leaves other models to that, and whatever the kernel does not take."""
    is_ours = getattr(module, "uses_kernels", False) and not any(_is_set(more.get(name)) for name in _EXTRAS)
    if is_ours and _fits(query, key, value):
        is_causal = getattr(module, "is_causal", True) if more.get("is_causal") is None else more["is_causal"]
        ends = _ends(query.shape[2], key.shape[2], attention_mask, is_causal=is_causal)
        if ends is not None:
            return attention(query, key, value, ends, more.get("scaling") or query.shape[-1] ** -0.5), None
    return sdpa_attention_forward(module, query, key, value, attention_mask, **more)


def _contiguous(layer: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """A hook that lays a stack's input out row by row.

    A patch embedding leaves it transposed. Every residual would keep it so, and every norm would copy it.
    """
    return tuple(one.contiguous() if isinstance(one, Tensor) else one for one in arguments[:1]) + arguments[1:]


def speed_up(part: nn.Module) -> None:
    """Puts the kernels to use in each stack of layers within a part of a model."""
    AttentionInterface.register("sdpa", _attention_forward)
    for stack in [module for module in part.modules() if isinstance(module, nn.ModuleList) and len(module)]:
        stack[0].register_forward_pre_hook(_contiguous)
        for module in list(stack.modules()):
            module.uses_kernels = True  # type: ignore[assignment]
            for name in [name for name, child in module.named_children() if type(child) is GELUTanh]:
                setattr(module, name, _Gelu())
