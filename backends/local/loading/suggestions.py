"""The models that peekchat suggests, and the one that it takes when none is named."""

from dataclasses import replace

from backends.local.devices.hardware import Hardware
from backends.local.families.qwen_vl import Qwen3VL
from backends.local.families.smolvlm import SmolVLM
from backends.local.family import DEFAULT_CONTEXT
from backends.local.loading.footprint import Footprint, Stack
from backends.local.loading.memory import GOOD_CONTEXT, Wishes, plan_memory
from messages.units import byte_size

CPU_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"


def _qwen3_vl(linear: float, other: float, text: Stack, tower: Stack) -> Footprint:
    kv_per_token, features = 2 * 8 * 128 * text.layers, 4 * text.hidden
    counts = int(linear), int(other), int(linear)
    head = 151_936 * text.hidden
    return Footprint(*counts, text, tower, kv_per_token, features, DEFAULT_CONTEXT, Qwen3VL.peaks, head)


def _smolvlm(linear: float, other: float, text: Stack) -> Footprint:
    kv_per_token = 2 * (text.heads // 3) * 64 * text.layers
    tower = Stack(12, 768, 3072, 12)
    counts = int(linear), int(other), int(linear)
    head = 49_280 * text.hidden
    return Footprint(*counts, text, tower, kv_per_token, text.hidden, 8192, SmolVLM.peaks, head)


# Written out, so that choosing needs no download. A test compares each with what `survey` finds.
GPU_MODELS = {
    "Qwen/Qwen3-VL-8B-Instruct": _qwen3_vl(6.946e9, 1.821e9, Stack(36, 4096, 12288, 32), Stack(27, 1152, 4304, 16)),
    "Qwen/Qwen3-VL-4B-Instruct": _qwen3_vl(3.633e9, 0.805e9, Stack(36, 2560, 9728, 32), Stack(24, 1024, 4096, 16)),
    "Qwen/Qwen3-VL-2B-Instruct": _qwen3_vl(1.409e9, 0.718e9, Stack(28, 2048, 6144, 16), Stack(24, 1024, 4096, 16)),
}
SUGGESTED = GPU_MODELS | {
    CPU_MODEL: _smolvlm(0.3146e9, 0.1929e9, Stack(32, 960, 2560, 15)),
    "HuggingFaceTB/SmolVLM2-256M-Video-Instruct": _smolvlm(0.1062e9, 0.1503e9, Stack(30, 576, 1536, 9)),
}


def default_model(machine: Hardware, wishes: Wishes) -> tuple[str, str]:
    """Chooses a model for this machine, and returns its name with the reason in words.

    It is the largest that has a good context, or else the smallest Qwen3-VL if that fits at all.
    """
    if machine.kind == "cpu":
        return CPU_MODEL, "no GPU is in use, and this one answers in seconds on a CPU"
    wishes = replace(wishes, context=None)
    for name, footprint in GPU_MODELS.items():
        plan = plan_memory(footprint, machine, wishes)
        if plan.fits and (plan.context >= GOOD_CONTEXT or name == list(GPU_MODELS)[-1]):
            where = f"the {byte_size(machine.memory)} free on {machine.label}"
            how = f"in {plan.precision}, with a context of {plan.context:,} tokens"
            return name, f"it is the largest Qwen3-VL, up to 8B, that runs well in {where} ({how})"
    return CPU_MODEL, f"{machine.label} has only {byte_size(machine.memory)} free, too little for Qwen3-VL"
