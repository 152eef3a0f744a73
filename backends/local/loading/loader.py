"""Loads weights at the right precision onto the right devices, and refuses a model that came in only partly."""

import copy
import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from backends.local.cpu import int8, weights
from backends.local.devices.hardware import Hardware, is_out_of_memory
from backends.local.family import Family
from backends.local.loading import attention, quantization
from backends.local.loading.footprint import Survey, model_class
from backends.local.loading.memory import MemoryPlan
from backends.protocol import Report
from messages.errors import ModelError, first_line
from messages.events import Progress

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def quieten() -> None:
    """Silences the libraries' warnings, which a user cannot act on. bitsandbytes' int8 warns at every layer."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)


def device_map(survey: Survey, plan: MemoryPlan) -> dict[str, str]:
    """Names a device for every module, so that transformers has no choice and can put nothing on the disk."""
    first = next(iter(plan.layers))
    if len(plan.layers) == 1:
        return {"": first}
    in_order = [device for device, count in plan.layers.items() for _ in range(count)]
    layers = {f"{survey.layers}.{index}": device for index, device in enumerate(in_order)}
    return dict.fromkeys(survey.outside_layers, first) | layers


def _config(family: Family, survey: Survey, dtype: torch.dtype) -> Any:
    """Returns a copy of the model's config, with any stored quantization made fit to load here."""
    config = copy.deepcopy(family.config)
    if survey.footprint.stored:
        stored = quantization.for_loading(family.checkpoint, survey.towers, survey.layers)
        if "bnb_4bit_compute_dtype" in stored:  # its author's card may have had bf16 where this one has not
            stored["bnb_4bit_compute_dtype"] = dtype
        config.quantization_config = getattr(config, "quantization_config", {}) | stored
    return config


def load_arguments(family: Family, survey: Survey, hardware: Hardware, plan: MemoryPlan) -> dict[str, Any]:
    """Returns the arguments of `from_pretrained` that carry out the plan."""
    dtype = DTYPES[plan.dtype]
    arguments = {
        "config": _config(family, survey, dtype),
        "dtype": dtype,
        "device_map": device_map(survey, plan),
        "trust_remote_code": False,
        "use_kernels": False,  # or, on CUDA, transformers fetches code from the Hub and runs it
    }
    if plan.precision in ("nf4", "int8"):
        arguments["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=plan.precision == "nf4",
            load_in_8bit=plan.precision == "int8",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
            llm_int8_skip_modules=survey.towers,
        )
    if family.flash_attention and attention.flash_attn_works(hardware, next(iter(plan.layers)), dtype):
        arguments["attn_implementation"] = "flash_attention_2"
    return arguments


def load_model(family: Family, survey: Survey, hardware: Hardware, plan: MemoryPlan, report: Report) -> Any:
    """Loads the weights as planned, and returns the model ready to run. Raises ModelError if any are missing."""
    dtype = DTYPES[plan.dtype]
    attention.configure(hardware, dtype)
    try:
        arguments = load_arguments(family, survey, hardware, plan)
        family.before_load()
        deferring: AbstractContextManager[list[str]]
        deferring = weights.left_as_stored(model_class(family)) if plan.kernels else nullcontext([])
        with _reporting(f"Loading {family.name}", report), deferring as unconverted:
            model, loaded = model_class(family).from_pretrained(
                family.checkpoint.folder, output_loading_info=True, ignore_mismatched_sizes=True, **arguments
            )
    except Exception as error:  # safetensors, accelerate and the quantizers each have their own
        if is_out_of_memory(error):
            raise ModelError(
                f"{family.name} does not fit in the memory of {hardware.label}. "
                "Choose a smaller model, or --precision nf4."
            ) from error
        is_damage = isinstance(error, SafetensorError | OSError)
        advice = " If a download was cut short, delete the model's folder and fetch it again." if is_damage else ""
        raise ModelError(f"The weights of {family.name} cannot be loaded ({first_line(error)}).{advice}") from error
    # transformers would carry on with random values in their place.
    mismatched = [key for key, *_ in loaded["mismatched_keys"]]
    if lost := sorted({*loaded["missing_keys"], *mismatched}):
        raise ModelError(
            f"{family.name} is incomplete: {len(lost)} of its weights are missing or have the wrong shape, "
            f"such as {lost[0]}. Download it again, or choose another checkpoint."
        )
    if survey.footprint.stored:
        quantization.unify_dtype(model)
    quantization.spare_odd_layers(model)
    family.after_load(model)
    model.generation_config.cache_implementation = None
    if plan.kernels:
        report(Progress(f"Preparing {family.name}"))
        int8.quantize(model, dtype, everywhere=plan.kernels == "everywhere")
        weights.convert(model, unconverted, dtype)
    return model


@contextmanager
def _reporting(label: str, report: Report) -> Iterator[None]:
    """Reports the progress of loading inside the block, by standing in for transformers' progress bar."""

    def counting(steps: Iterable[Any]) -> Iterator[Any]:
        listed = list(steps)
        total = len(listed)
        listed.reverse()
        while listed:  # a step holds tensors, which must be let go as loading proceeds
            report(Progress(label, 1 - len(listed) / total))
            yield listed.pop()

    def hook(factory: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return counting(args[0]) if kwargs.get("desc") == "Loading weights" else factory(*args, **kwargs)

    report(Progress(label))
    previous = transformers.logging.set_tqdm_hook(hook)
    try:
        yield
    finally:
        transformers.logging.set_tqdm_hook(previous)
