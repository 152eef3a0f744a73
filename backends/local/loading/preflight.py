"""Turns the user's settings into a machine and a memory plan, and refuses what cannot run before its download."""

from dataclasses import dataclass, replace
from importlib.util import find_spec

from backends.local.cpu import int8, kernels
from backends.local.devices import hardware
from backends.local.devices.hardware import Hardware
from backends.local.loading import quantization, suggestions, whisper_size
from backends.local.loading.footprint import Footprint
from backends.local.loading.loader import DTYPES
from backends.local.loading.memory import MemoryPlan, Wishes, plan_memory
from messages.errors import ModelError
from messages.units import byte_size


@dataclass(frozen=True, slots=True)
class LocalSettings:
    """The user's settings that bear on how a local model is loaded and run."""

    device: str = "auto"
    precision: str = "auto"
    memory_mb: float | None = None
    context: int | None = None
    media_tokens: int | None = None
    cache_mb: float | None = None
    threads: int | None = None
    decoding: str = "auto"
    compile: bool = False
    whisper: str = "off"
    on_zero_gpu: bool = False
    """Whether this is a ZeroGPU Space, whose GPU is only emulated while a model loads, so nothing can be tried."""

    def machine(self) -> Hardware:
        """Detects the devices and their free memory now, within --memory-mb."""
        found = hardware.detect(self.device)
        return found.limited_to(self.memory_mb * 1e6) if self.memory_mb else found

    def wishes(self, machine: Hardware, *, transcribes: bool = True) -> Wishes:
        """Returns what these settings ask of a memory plan. `transcribes` leaves room on a GPU for Whisper."""
        return Wishes(
            self.precision,
            self.context,
            self.media_tokens,
            cache_bytes=None if self.cache_mb is None else int(self.cache_mb * 1e6),
            graphs=self.decoding == "graph" or (self.decoding == "auto" and machine.kind == "cuda"),
            whisper_bytes=whisper_size.gpu_bytes(self.whisper) if transcribes and machine.kind == "cuda" else 0,
        )

    def default_model(self) -> tuple[str, str]:
        """Chooses the model for a user who names none. Returns its name, and the reason in words."""
        machine = self.machine()
        return suggestions.default_model(machine, self.wishes(machine))


def plan_for(model: Footprint, machine: Hardware, wishes: Wishes) -> MemoryPlan:
    """Plans the memory, with the CPU's int8 kernels where they apply."""
    if machine.kind != "cpu" or wishes.precision not in ("auto", "int8") or model.stored or not model.quantizable:
        return plan_memory(model, machine, wishes)
    if unavailable_reason := kernels.unavailable_reason():
        plan = plan_memory(model, machine, wishes)
        return replace(plan, warnings=(*plan.warnings, f"It will be slower than it could be: {unavailable_reason}."))
    plan = plan_memory(model, machine, replace(wishes, precision="auto", packed=True))
    spares_towers = wishes.precision == "auto" and int8.is_tower_left_to_torch(DTYPES[plan.dtype])
    return replace(plan, kernels="decoder" if spares_towers else "everywhere")


def check(name: str, model: Footprint, machine: Hardware, wishes: Wishes, plan: MemoryPlan) -> None:
    """Raises unless the model can be loaded as planned. Running out of a CPU's memory would kill the process."""
    if wishes.precision in ("nf4", "int8") and (model.stored or not model.quantizable):
        reason = f"is already quantized with {model.stored}" if model.stored else "does not work quantized"
        raise ModelError(f"{name} {reason}. Leave --precision at auto.")
    if plan.precision in ("nf4", "int8", "bitsandbytes") and not find_spec("bitsandbytes"):
        raise ModelError(f"{name} in {plan.label} needs bitsandbytes, which is not installed.")
    if plan.fits:
        return
    if model.stored and not model.stored_bytes:
        way_out = f"Its {model.stored.upper()} weights are expanded as they load. {quantization.WAY_OUT}."
    elif not model.stored and model.quantizable and plan_memory(model, machine, replace(wishes, precision="nf4")).fits:
        way_out = "Choose a smaller model, or --precision nf4."
    else:
        more = "raise --memory-mb" if machine.is_limited else "free some memory"
        way_out = f"Choose a smaller model, or {more}. `peekchat doctor` lists models that fit."
    raise ModelError(
        f"{name} needs {byte_size(plan.needs)} in {plan.precision}, and {machine.label} has "
        f"{byte_size(max(machine.memory, 0))} to spare. {way_out}"
    )
