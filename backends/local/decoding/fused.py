"""On a CPU: each step is one call to cpu/step.c, which works on the KV cache in place."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from backends.local.cpu import kernels
from backends.local.cpu.int8 import Int8Linear
from backends.local.decoding.loop import Step, Unfit

_LLAMA_SHAPED = (
    *("llama", "mistral", "qwen2", "qwen3"),
    *("qwen2_vl_text", "qwen2_5_vl_text", "qwen3_vl_text", "qwen2_5_omni_text"),
)


class FusedDecoder:
    """A `Decoder` for Llama-shaped models with int8 weights. Given any other, it raises Unfit."""

    label = "one fused int8 step"
    width = kernels.STEP_ROWS

    def __init__(self, model: Any) -> None:
        self._body = model.get_decoder()
        self._head = model.get_output_embeddings()
        self._embed = model.get_input_embeddings()
        config = self._body.config
        kinds = getattr(config, "layer_types", None)
        slides = set(kinds) != {"full_attention"} if kinds else getattr(config, "sliding_window", None)
        if config.model_type not in _LLAMA_SHAPED or slides or config.hidden_act != "silu":
            raise Unfit(f"its {config.model_type} layers are not shaped like Llama's")
        attention = self._body.layers[0].self_attn
        if any(size % kernels.PANEL for size in (config.hidden_size, config.intermediate_size, attention.head_dim)):
            raise Unfit(f"its widths are not multiples of {kernels.PANEL}")
        self._dtype = self._embed.weight.dtype
        if self._dtype not in (torch.float32, torch.bfloat16):
            raise Unfit(f"it runs in {self._dtype}")
        # Qwen's multimodal models give each token three positions: time, row and column.
        self._position_shape = (3, 1, -1) if config.model_type.endswith("_text") else (1, -1)
        self._floats: list[Tensor] = []
        self._layers = (kernels.Layer * len(self._body.layers))(*map(self._layer, self._body.layers))
        self._decoder = kernels.Decoder(
            self._layers, self._norm(self._body.norm), len(self._layers), config.hidden_size,
            config.num_attention_heads, config.num_key_value_heads, attention.head_dim,
            self._dtype == torch.bfloat16, config.rms_norm_eps, attention.scaling,
        )  # fmt: skip

    def _address(self, tensor: Tensor) -> int:
        """Returns the address of a tensor's values in fp32, which are kept alive for as long as the decoder."""
        self._floats.append(tensor.detach().float().contiguous())
        return self._floats[-1].data_ptr()

    def _norm(self, module: Any) -> int | None:
        return None if module is None else self._address(module.weight)

    def _projection(self, layer: Any) -> kernels.Projection:
        """Describes an int8 layer to the C code, or peft's LoRA layer around one."""
        base = getattr(layer, "base_layer", layer)
        if not isinstance(base, Int8Linear):
            raise Unfit("its weights are not in int8")
        if base is layer:
            return kernels.Projection(base.matrix)
        [name] = layer.active_adapters
        down, up = layer.lora_A[name], layer.lora_B[name]
        if up.bias is not None:
            raise Unfit("its adapter has biases")
        rank = len(down.weight)
        tensors = (down.weight, up.weight.T.float() * layer.scaling[name], torch.empty(kernels.STEP_ROWS, rank))
        return kernels.Projection(base.matrix, *map(self._address, tensors), rank)

    def _layer(self, layer: Any) -> kernels.Layer:
        """Describes one decoder layer to the C code."""
        attention, mlp = layer.self_attn, layer.mlp
        linears = [getattr(attention, f"{name}_proj") for name in "qkvo"] + [mlp.gate_proj, mlp.up_proj, mlp.down_proj]
        norms = [layer.input_layernorm, layer.post_attention_layernorm]
        norms += [getattr(attention, name, None) for name in ("q_norm", "k_norm")]
        return kernels.Layer(*map(self._projection, linears), *map(self._norm, norms))

    def release(self) -> None:
        pass

    def _point_at(self, cache: Any, filled: int, count: int) -> int:
        """Makes room for `count` tokens and points the C code at the KV cache. Returns the length that fills it."""
        shape = (1, self._decoder.kv_heads, filled, self._decoder.head)
        for ours, layer in zip(self._layers, cache.layers, strict=True):
            layer.fill_to(filled)
            if any(states.shape != shape or states.dtype != self._dtype for states in (layer.keys, layer.values)):
                raise Unfit("its cache is laid out in another way")
            layer.reserve(filled + count)
            ours.keys, ours.values = (buffer.data_ptr() for buffer in layer.buffers)
            ours.capacity = layer.capacity
        return int(min(layer.capacity for layer in cache.layers))

    @contextmanager
    def steps(self, cache: Any, length: int, position: int) -> Iterator[Step]:
        filled = length
        capacity = 0
        threads = torch.get_num_threads()
        partials = torch.empty(self.width, threads, self._decoder.heads, self._decoder.head + 2, dtype=torch.float32)

        def step(tokens: Tensor, start: int) -> Tensor:
            nonlocal filled, capacity
            count, head = tokens.shape[1], self._decoder.head
            if start + count > capacity:
                capacity = self._point_at(cache, start, count)
            state = self._embed(tokens).float()
            positions = torch.arange(count) + position + start - length
            angles = self._body.rotary_emb(state, positions.expand(self._position_shape))
            if angles[0].shape[-1] != head:
                raise Unfit("it rotates only a part of each head")
            cos, sin = (table.reshape(-1, count, head)[0].contiguous() for table in angles)
            kernels.library().step(
                self._decoder, state.data_ptr(), count, cos.data_ptr(), sin.data_ptr(), start,
                partials.data_ptr(), threads,
            )  # fmt: skip
            filled = start + count
            hidden = state[0]  # the step has overwritten the embeddings with the last hidden states
            logits: Tensor = self._head(hidden if isinstance(self._head, Int8Linear) else hidden.to(self._dtype))
            return logits.float()

        try:
            yield step
        finally:
            for layer in cache.layers:
                layer.fill_to(filled)
