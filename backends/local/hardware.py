"""What this machine has, and the model, precision and placement that suit it."""

import gc
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil
import torch

from messages.errors import BadInput, ModelError
from messages.units import byte_size

_BYTES_A_WEIGHT = {"fp32": 4, "bf16": 2, "fp16": 2, "int8": 1, "nf4": 0.5625}
_WORKING_SHARE, _WORKING_BYTES = 0.1, 1.5e9
"""What activations and caches take on top of the weights."""


def with_working_memory(size: float) -> float:
    return size * (1 + _WORKING_SHARE) + _WORKING_BYTES


@dataclass(frozen=True, slots=True)
class Weights:
    """Parameter counts: the language model's linear layers, which can be quantized, and all others."""

    linear: float
    other: float

    def size(self, precision: str) -> float:
        each = _BYTES_A_WEIGHT[precision]
        return self.linear * each + self.other * max(each, 2)

    def needs(self, precision: str) -> float:
        return with_working_memory(self.size(precision))


CPU_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
GPU_MODELS = {
    "Qwen/Qwen3-VL-8B-Instruct": Weights(6.95e9, 1.82e9),
    "Qwen/Qwen3-VL-4B-Instruct": Weights(3.63e9, 0.80e9),
    "Qwen/Qwen3-VL-2B-Instruct": Weights(1.41e9, 0.72e9),
}
SUGGESTED = GPU_MODELS | {
    CPU_MODEL: Weights(0.315e9, 0.193e9),
    "HuggingFaceTB/SmolVLM2-256M-Video-Instruct": Weights(0.106e9, 0.150e9),
}


@dataclass(frozen=True, slots=True)
class Hardware:
    kind: Literal["cpu", "cuda", "mps"]
    label: str
    free: dict[str, int]
    """Free bytes on each device that may be used, by torch's name for it."""
    fast_bf16: bool

    @property
    def memory(self) -> int:
        return sum(self.free.values())

    @property
    def half(self) -> str:
        return "bf16" if self.fast_bf16 or self.kind == "cpu" else "fp16"

    @property
    def native(self) -> str:
        """Without bf16 instructions a CPU multiplies five times faster in fp32."""
        return "fp32" if self.kind == "cpu" and not self.fast_bf16 else self.half

    def precision(self, weights: Weights) -> str:
        """What `auto` means. Never int8, which bitsandbytes runs three times slower than NF4."""
        if weights.needs(self.native) <= self.memory:
            return self.native
        return "nf4" if self.kind == "cuda" else self.half

    def fits(self, weights: Weights) -> bool:
        return weights.needs(self.precision(weights)) <= self.memory

    def placement(self, needs: float) -> tuple[str, dict[int, int] | None]:
        """`device_map` and `max_memory`. One device if it is enough: layers on several take turns."""
        best = max(self.free, key=lambda device: self.free[device])
        if len(self.free) == 1 or needs <= self.free[best]:
            return best, None
        return "auto", {int(name.partition(":")[2]): int(free * 0.9) for name, free in self.free.items()}

    def check_room(self, name: str, size: float, precision: str) -> None:
        """Refuses in time: running out of a CPU's memory kills the process instead of raising."""
        if size > self.memory:
            smaller = "--precision nf4" if _BYTES_A_WEIGHT.get(precision, 0) >= 1 else "free some memory"
            raise ModelError(
                f"{name} needs {byte_size(size)} in {precision}, and {self.label} has "
                f"{byte_size(self.memory)} of memory free. Choose a smaller model, or {smaller}."
            )

    def default_model(self) -> tuple[str, str]:
        """The model, and why."""
        if self.kind == "cpu":
            return CPU_MODEL, "no GPU is in use, and this one answers in seconds on a CPU"
        for model, weights in GPU_MODELS.items():
            if self.fits(weights):
                where = f"the {byte_size(self.memory)} free on {self.label}"
                return model, f"it is the largest Qwen3-VL, up to 8B, that fits {where} (in {self.precision(weights)})"
        return CPU_MODEL, f"{self.label} has only {byte_size(self.memory)} free, too little for Qwen3-VL"


def detect(device: str) -> Hardware:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise BadInput(f"Unknown device {device!r}. Use auto, cpu, cuda, cuda:N or mps.")
    if device.startswith("cuda") or (device == "auto" and torch.cuda.is_available()):
        return _cuda(device)
    if device == "mps" or (device == "auto" and torch.backends.mps.is_available()):
        if not torch.backends.mps.is_available():
            raise BadInput("--device mps needs a Mac with Apple silicon. Use --device cpu.")
        free = min(torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory(), _free_memory())
        return Hardware("mps", "the Apple GPU", {"mps": free}, torch.backends.mps.is_macos_or_newer(14, 0))
    return Hardware("cpu", "the CPU", {"cpu": _free_memory()}, torch.cpu._is_avx512_bf16_supported())


def _cuda(device: str) -> Hardware:
    present = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    chosen = [index for index in present if ":" not in device or device == f"cuda:{index}"]
    if not chosen:
        raise BadInput(f"--device {device} was asked for, but torch sees {len(present)} CUDA GPUs. Use --device auto.")
    return Hardware(
        "cuda",
        " and ".join(map(torch.cuda.get_device_name, chosen)),
        {f"cuda:{index}": torch.cuda.mem_get_info(index)[0] for index in chosen},
        all(torch.cuda.get_device_capability(index) >= (8, 0) for index in chosen),
    )


def _free_memory() -> int:
    """A container's limit counts, when it is less than the host has."""
    free = psutil.virtual_memory().available
    try:
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
    except (OSError, ValueError):
        return free
    return min(free, limit - int(psutil.Process().memory_info().rss))


def is_out_of_memory(error: BaseException) -> bool:
    text = str(error).lower()
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        words in text for words in ("out of memory", "can't allocate memory", "dispatched on the cpu or the disk")
    )


def release_memory() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
