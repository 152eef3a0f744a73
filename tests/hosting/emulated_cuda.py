"""Run as a program: whole turns on `cuda:0` under the CUDA emulation of `spaces`, which raises on mixed devices.

Each argument is FOLDER:PRECISION[:FAULT], and gets a line of JSON. The capture of a graph cannot be emulated. In its
place the step runs once under a watch for what a capture forbids: a read by the host, or a copy from it.
"""

import json
import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import spaces.zero.torch.patching as emulation
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

sys.path.insert(0, str(Path(__file__).parents[2]))
from backends.local.decoding import graph, streaming
from tests.support.running import loaded
from tests.support.zero_gpu import two_turns
from turns import zero_gpu

READS = {
    "item",
    "tolist",
    "numpy",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "nonzero",
    "masked_select",
    "unique",
}


def devices(value):
    return {one.device.type for one in tree_leaves(value) if isinstance(one, torch.Tensor)}


class Uncapturable(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, given = getattr(func, "__name__", ""), devices((args, kwargs))
        indices = tree_leaves(args[1]) if name in ("__getitem__", "__setitem__") else ()
        is_masked = name == "__getitem__" and any(getattr(one, "dtype", None) == torch.bool for one in indices)
        if "cuda" in given and (name in READS or is_masked):
            raise RuntimeError(f"the host reads the GPU in {name}")
        result = func(*args, **kwargs or {})
        if (
            name in ("tensor", "as_tensor", "to", "cpu", "cuda", "copy_")
            and len((given or {"cpu"}) | devices(result)) > 1
        ):
            raise RuntimeError(f"{name} copies between the host and the GPU")
        return result


def capture(buffers, count, *, screened):
    with Uncapturable():
        buffers._forward(count)


@contextmanager
def emulated(model, stopped, stoppable=streaming.stoppable):
    """The emulation holds only in threads that enter it."""
    with emulation.function_mode, stoppable(model, stopped):
        yield


def turns(folder, precision, scratch):
    backend = loaded(folder, device="cuda", precision=precision)
    first, second = two_turns(backend, scratch)
    return {
        "devices": sorted({str(weight.device) for weight in backend.runner.model.parameters()}),
        "decoding": backend.decoding,
        "is_cached": second.reply.usage.cached_tokens > first.reply.seen[0].tokens,
        "logprobs": second.logprobs[0].tolist(),
    }


FAULTS = {
    "mixed": lambda logits: logits + torch.zeros(1),
    "reading": lambda logits: logits + 0 * float(logits[0, 0]),
    "": lambda logits: logits,
}


def without_gaps(mode, func, types, args=(), kwargs=None, emulate=emulation.ZeroGPUFunctionMode.__torch_function__):
    """Adds what the emulation lacks and models use: `to(tensor)`, tensors as the ends of slices, and `torch.Size`."""

    def real(value):
        return emulation.cuda_aliases.get(value, value) if isinstance(value, torch.Tensor) else value

    def plain(value):
        if isinstance(value, slice):
            return slice(*map(real, (value.start, value.stop, value.step)))
        return tuple(map(plain, value)) if type(value) is tuple else value

    if func is torch.Tensor.to and len(args) == 2 and isinstance(args[1], torch.Tensor):
        args = (args[0], "cuda" if args[1] in emulation.cuda_aliases else "cpu", args[1].dtype)
    result = emulate(mode, func, types, plain(args), kwargs)
    is_size = func in (torch.Tensor.shape.__get__, torch.Tensor.size) and isinstance(result, tuple)
    return torch.Size(result) if is_size else result


emulation.ZeroGPUFunctionMode.__torch_function__ = without_gaps
graph._Buffers._capture, streaming.stoppable, graph.MIN_SLOTS = capture, emulated, 128
torch.bmm = lambda left, right, out_dtype: left.to(out_dtype) @ right.to(out_dtype)  # a CPU has no such kernel
torch.cuda.manual_seed_all = torch.cuda.empty_cache = lambda *_: None
zero_gpu.prepare_loading()
step = graph._logits
for case in sys.argv[1:]:
    folder, precision, fault = (*case.split(":"), "")[:3]
    graph._logits = lambda *arguments, spoil=FAULTS[fault]: spoil(step(*arguments))
    with tempfile.TemporaryDirectory() as scratch:
        try:
            print(json.dumps(turns(folder, precision, Path(scratch))), flush=True)
        except AssertionError as error:  # a turn failed
            print(json.dumps({"error": str(error)}), flush=True)
os._exit(0)
