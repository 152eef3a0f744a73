"""Compiles step.c with the system's C compiler, once, and declares what it exports."""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from ctypes import POINTER, c_float, c_int, c_int64, c_void_p
from functools import cache
from pathlib import Path

import platformdirs
import torch

PANEL, GROUP = 16, 64
STEP_ROWS = 6
"""The most tokens that `step` takes at once."""

_HERE = Path(__file__).parent
# torch has already loaded GNU's OpenMP under the same name, so both use one pool of threads.
_FLAGS = ("-O3", "-mavx2", "-mfma", "-fopenmp", "-fno-math-errno", "-shared", "-fPIC")


class _Unavailable(Exception):
    """The kernels cannot be used on this machine. The message says why."""


class Matrix(ctypes.Structure):
    """A linear layer's packed int8 weights. It mirrors the struct in linear.c."""

    _fields_ = (
        *((name, c_void_p) for name in ("weights", "scales", "bias")),
        *((name, c_int64) for name in ("outputs", "inputs")),
    )


class Projection(ctypes.Structure):
    """A linear layer with any low-rank update to it. It mirrors the struct in step.c."""

    _fields_ = (("matrix", Matrix), *((name, c_void_p) for name in ("down", "up", "reduced")), ("rank", c_int64))


class Layer(ctypes.Structure):
    """One decoder layer's weights and KV cache. It mirrors the struct in step.c."""

    _fields_ = (
        *((name, Projection) for name in ("q", "k", "v", "o", "gate", "up", "down")),
        *((name, c_void_p) for name in ("attention_norm", "mlp_norm", "q_norm", "k_norm", "keys", "values")),
        ("capacity", c_int64),
    )


class Decoder(ctypes.Structure):
    """The language model's layers and sizes. It mirrors the struct in step.c."""

    _fields_ = (
        ("layers", POINTER(Layer)),
        ("norm", c_void_p),
        *((name, c_int64) for name in ("count", "width", "heads", "kv_heads", "head", "bfloat16")),
        *((name, c_float) for name in ("epsilon", "scaling")),
    )


@cache
def unavailable_reason() -> str:
    """Says why the kernels cannot be used here, or returns an empty string if they can. It tries only once."""
    try:
        library()
    except _Unavailable as error:
        return str(error)
    return ""


@cache
def library() -> ctypes.CDLL:
    """Returns the compiled kernels. It raises where `unavailable_reason` gives one, so ask that first."""
    if platform.system() != "Linux" or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        raise _Unavailable("the int8 kernels need Linux on an x86 processor with AVX2")
    try:
        found = _load()
    except FileNotFoundError as error:
        raise _Unavailable("the int8 kernels need a C compiler; install gcc") from error
    except subprocess.CalledProcessError as error:
        complaint = error.stderr.strip().partition("\n")[0][:200]
        raise _Unavailable(f"the int8 kernels did not compile ({complaint})") from error
    except OSError as error:
        raise _Unavailable(f"the int8 kernels cannot be loaded ({error})") from error
    found.pack.argtypes = (POINTER(Matrix), c_void_p, c_int64, c_int64, c_int)
    found.linear.argtypes = (POINTER(Matrix), c_void_p, c_int64, c_int64, c_void_p, c_void_p, c_void_p, c_int)
    found.step.argtypes = (POINTER(Decoder), c_void_p, c_int64, c_void_p, c_void_p, c_int64, c_void_p, c_int)
    return found


def _load() -> ctypes.CDLL:
    """Loads the kernels from the user's cache folder, compiling them first if the sources or flags are new."""
    command = [*shlex.split(os.environ.get("CC") or "gcc"), *_FLAGS]
    sources = [path.read_bytes() for path in sorted(_HERE.glob("*.c"))]
    name = f"kernels-{hashlib.sha256(repr((command, sources)).encode()).hexdigest()[:16]}.so"
    folder = platformdirs.user_cache_path("peekchat", appauthor=False)
    if (folder / name).exists():
        return ctypes.CDLL(str(folder / name))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch, may_keep = tempfile.TemporaryDirectory(dir=folder), True
    except OSError:  # a read-only home only costs a second at each start
        scratch, may_keep = tempfile.TemporaryDirectory(), False
    with scratch:
        built = Path(scratch.name) / name
        subprocess.run([*command, _HERE / "step.c", "-o", built, "-lm"], check=True, capture_output=True, text=True)
        return ctypes.CDLL(str(built.replace(folder / name) if may_keep else built))
