"""Picks a way to decode as a model loads, and trusts it only if its logits match the stock loop's."""

import logging
import threading
from types import SimpleNamespace
from typing import Any

import torch
from transformers import LogitsProcessorList

from backends.local.cpu import kernels
from backends.local.decoding.dictation import TOLERANCE, Dictation, difference
from backends.local.decoding.fused import FusedDecoder
from backends.local.decoding.graph import GraphDecoder
from backends.local.decoding.loop import Decoder, Unfit, loop
from backends.local.devices.hardware import release_memory
from backends.local.runner import ModelRunner
from backends.local.templating import build_prompt
from backends.planning.budget import Budget
from backends.planning.planner import Planner
from messages.errors import first_line
from messages.options import Options
from messages.parts import Message, Text

log = logging.getLogger(__name__)

_QUESTION, _ANSWER = "Which colours are there in a rainbow?", "Red, then orange, then yellow, then green"
_STEPS = 7


class _Differs(Exception):
    """A decoder runs, but its logits are not the stock loop's."""


def expected(device: str, wanted: str, precision: str) -> str:
    """Says in words which decoder `choose` will try, without a model to try it on."""
    if wanted == "eager" or (wanted == "auto" and device == "mps"):
        return "eager"
    if wanted == "auto" and device == "cpu" and precision not in ("auto", "int8"):
        return f"eager, because the fused step needs int8 weights, not {precision}"
    if wanted == "auto" and device == "cpu" and (unavailable_reason := kernels.unavailable_reason()):
        return f"eager, because {unavailable_reason}"
    path = "CUDA graphs" if device == "cuda" else "static steps" if wanted == "graph" else FusedDecoder.label
    return f"{path}, for a model whose layers it knows (--load checks one)"


def choose(
    runner: ModelRunner, wanted: str, max_slots: int, *, compiled: bool, drafts: bool = True
) -> tuple[Decoder | None, str]:
    """Builds the fastest decoder that agrees with the stock loop, and returns it with words for the user.

    The decoder is None for the stock loop, and the words then say why.
    """
    model = runner.model
    device = model.device.type
    if wanted == "eager":
        return None, "eager"
    decoder: Decoder | None
    as_graph = wanted == "graph" or device == "cuda"
    try:
        if not runner.family.cached or not (as_graph or device == "cpu"):
            raise Unfit("there is no faster path for this model on this device")
        with torch.inference_mode():
            if as_graph:
                has_cross_attention = bool(runner.family.cross_attention_layers)
                decoder = GraphDecoder(
                    model, max_slots, compiled=compiled, drafts=drafts, has_cross_attention=has_cross_attention
                )
            else:
                decoder = FusedDecoder(model)
            got = _logits(runner, decoder)
            want = _logits(runner, None)
        deviation = difference(got, want)
        if not deviation < TOLERANCE[model.dtype]:  # written so that NaN fails too
            raise _Differs(f"its logits differ from the stock loop's by {deviation:.1%}")
        return decoder, decoder.label
    except Exception as error:  # a model can fail a capture in any way, and the stock loop is the answer to all
        cause, is_unfit = first_line(error), isinstance(error, Unfit)
    decoder = None  # so that its buffers can be freed
    if compiled and as_graph:
        log.warning("The compiled step of %s is not used: %s.", runner.family.name, cause)
        return choose(runner, wanted, max_slots, compiled=False)
    if drafts and as_graph and not is_unfit:
        log.warning("%s will write one token a step: %s.", runner.family.name, cause)
        return choose(runner, wanted, max_slots, compiled=False, drafts=False)
    if as_graph and runner.family.cached:
        log.warning("%s will be slower, with no graph to decode from: %s.", runner.family.name, cause)
    if device == "cuda":
        release_memory()
    return None, f"eager, because {cause}"


def _logits(runner: ModelRunner, decoder: Decoder | None) -> torch.Tensor:
    """Returns the logits of a few decode steps, centred. Tokens are forced, so that two decoders can be compared."""
    family = runner.family
    prompt = build_prompt(family, Planner(family, Budget(1, 1)), [Message("user", (Text(_QUESTION),))], Options())
    dictation = Dictation(family.codec.encode(_ANSWER)[:_STEPS])

    def drafter(ids: torch.Tensor, room: int) -> list[int]:
        """Guesses only at the second step: twice rightly and once wrongly, so that the next has to rewind."""
        _, _, first, second, third, *_ = dictation.tokens
        return [first, second, third ^ 1][:room] if ids.shape[1] == len(prompt.ids) + 2 else []

    silent_streamer = SimpleNamespace(put=lambda token: None, end=lambda: None, stopped=threading.Event())
    arguments: dict[str, Any] = {"custom_generate": loop(decoder, silent_streamer, drafter)} if decoder else {}
    arguments |= {
        "max_new_tokens": len(dictation.tokens),
        "do_sample": False,
        "repetition_penalty": 1.0,
        "num_beams": 1,
    }
    family.generate(
        runner.model, **runner.inputs(prompt), **arguments, cache=runner.prefixes.empty(),
        logits_processor=LogitsProcessorList([dictation]),
    )  # fmt: skip
    return dictation.logits[1:]  # the first comes from the prompt, on either path
