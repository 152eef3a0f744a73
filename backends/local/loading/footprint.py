"""The sizes that decide how much memory a model takes, read from its configuration without any weights."""

import copy
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from backends.local.family import Family, Peaks
from backends.local.layer_kinds import RUNNING_STATES, layer_kinds
from backends.local.loading import quantization


@dataclass(frozen=True, slots=True)
class Stack:
    """The shape of a stack of transformer layers."""

    layers: int
    hidden: int
    mlp: int
    heads: int


@dataclass(frozen=True, slots=True)
class Footprint:
    """The sizes of a model that its memory plan is worked out from. Counts are of values, not bytes."""

    linear: int
    """The weights of the language model's linear layers, which can be quantized."""
    other: int
    """All the other weights."""
    in_layers: int
    """The weights in the language model's layers, which can be spread over several GPUs."""
    text: Stack
    tower: Stack
    kv_per_token: int
    features_per_token: int
    """What the tower hands on for each token of a picture."""
    context: int
    peaks: Peaks
    head: int = 0
    """The weights of the layer that makes the logits. They are among `other`, and may be the embeddings too."""
    cross_tokens: int = 0
    """The picture tokens that cross-attention holds beside the context, at most."""
    cross_kv_per_token: int = 0
    has_running_state: bool = False
    """Whether a layer keeps a running state. That cannot be cropped, so the KV cache is copied before each reply."""
    cached: bool = True
    quantizable: bool = True
    overflows_fp16: bool = False
    stored: str = ""
    """How the checkpoint is already quantized, if it is."""
    stored_bytes: int = 0
    """The size of a quantized checkpoint's weights. It is 0 if they are not quantized, or are expanded as they load."""


@dataclass(frozen=True, slots=True)
class Survey:
    """A footprint, and the paths of the modules that loading has to name."""

    footprint: Footprint
    towers: list[str]
    """All that is not the language model, `lm_head` included."""
    layers: str
    outside_layers: list[str]


def model_class(family: Family) -> Any:
    """Returns the transformers class that the family's weights load into."""
    if family.model_class:
        return getattr(transformers, family.model_class)
    return transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(family.config)]


def survey(family: Family) -> Survey:
    """Builds the model on the meta device, where tensors have shapes but no storage, and measures it."""
    with torch.device("meta"):
        model = model_class(family)(copy.deepcopy(family.config))
    paths = {module: path for path, module in model.named_modules()}
    decoder = model.get_decoder()
    layers = max(_stacks(decoder) or _stacks(model), key=_count)
    towers = [stack for stack in _stacks(model) if stack not in set(layers.modules())]
    config = family.config.get_text_config(decoder=True)
    vision = getattr(family.config, "vision_config", None)
    text = _shape(layers, config)
    tower = _shape(max(towers, key=_count, default=layers), getattr(vision, "sam_config", vision))
    linear = sum(module.weight.numel() for module in _linears(decoder) if "lm_head" not in paths[module])

    widths = _kv_widths(config, text)
    cross_width = sum(widths[index] for index in family.cross_attention_layers)
    count, head = _count(model), model.get_output_embeddings()
    footprint = Footprint(
        linear=linear,
        other=count - linear,
        in_layers=_count(layers),
        text=text,
        tower=tower,
        kv_per_token=sum(widths) - cross_width,
        features_per_token=text.hidden * (1 + len(getattr(vision, "deepstack_visual_indexes", None) or ())),
        context=family.max_context,
        peaks=family.peaks,
        head=head.weight.numel() if isinstance(head, torch.nn.Linear) else 0,
        cross_tokens=(family.capabilities.max_pictures or 1) * family.peaks.patches if cross_width else 0,
        cross_kv_per_token=cross_width,
        has_running_state=0 in widths,
        cached=family.cached,
        quantizable=family.quantizable,
        overflows_fp16=family.overflows_fp16,
        stored=quantization.stored_method(family.checkpoint),
        stored_bytes=quantization.stored_bytes(family.checkpoint, linear, count - linear),
    )
    return Survey(footprint, [*_beside(model, paths[decoder]), "lm_head"], paths[layers], _beside(model, paths[layers]))


def _kv_widths(config: Any, text: Stack) -> list[int]:
    """Returns the values that one token adds to each layer's cache. A layer with a running state has 0."""

    def width(layer: Any) -> int:
        head_width = getattr(layer, "head_dim", None) or text.hidden // text.heads
        return 2 * head_width * (getattr(layer, "num_key_value_heads", None) or text.heads)

    if not getattr(config, "layer_types", None):
        return [width(config)] * text.layers
    kinds = enumerate(layer_kinds(config))
    return [0 if kind in RUNNING_STATES else width(config.per_layer_config[index]) for index, kind in kinds]


def _count(module: torch.nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())


def _stacks(module: torch.nn.Module) -> list[torch.nn.ModuleList]:
    """Finds the module's lists of transformer layers, which are those with attention in them."""
    lists = (inner for inner in module.modules() if isinstance(inner, torch.nn.ModuleList))
    return [layers for layers in lists if any("Attention" in type(inner).__name__ for inner in layers.modules())]


def _linears(module: torch.nn.Module) -> list[torch.nn.Linear]:
    return [inner for inner in module.modules() if isinstance(inner, torch.nn.Linear)]


def _shape(layers: torch.nn.ModuleList, config: Any) -> Stack:
    """Measures a stack. The widths come from the layers themselves, as each family's config names them otherwise."""
    linears = _linears(layers[-1])
    [(hidden, _)] = Counter(linear.in_features for linear in linears).most_common(1)
    chosen = getattr(config, "num_experts_per_tok", None) or getattr(config, "top_k_experts", None) or 0
    experts = chosen * (hidden + (getattr(config, "moe_intermediate_size", None) or 0))
    heads = getattr(config, "num_attention_heads", None) or getattr(config, "num_heads", 16)
    return Stack(len(layers), hidden, max(experts, *(linear.out_features for linear in linears)), heads)


def _beside(model: torch.nn.Module, path: str) -> list[str]:
    """Returns the paths of the modules and tensors that, together with the module at `path`, make up the model."""
    found = []
    steps = path.split(".") if path else []
    for depth, step in enumerate(steps):
        parent = model.get_submodule(".".join(steps[:depth]))
        tensors = (*parent.named_parameters(recurse=False), *parent.named_buffers(recurse=False))
        siblings = [name for name, _ in (*parent.named_children(), *tensors) if name != step]
        found += [".".join([*steps[:depth], name]) for name in siblings]
    return found
