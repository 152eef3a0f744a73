"""Compiles the C kernels for this processor with the system's compiler, once, and declares what they export."""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from ctypes import POINTER, c_float, c_int, c_int64, c_void_p
from functools import cache
from pathlib import Path

import platformdirs
import torch

PANEL, GROUP, STRIP = 16, 64, 4
TILE_ROWS = 12
"""Every variant's tiles divide this many rows."""
STEP_ROWS = 6
"""The most tokens that `step` takes at once."""

_HERE = Path(__file__).parent
# torch has already loaded GNU's OpenMP under the same name, so both use one pool of threads.
_FLAGS = ("-O3", "-mavx2", "-mfma", "-fopenmp", "-fno-math-errno", "-fno-trapping-math", "-shared", "-fPIC")
_SOURCES = ("step.c", "attention.c", "activation.c")
_AVX512 = ("avx512f", "avx512bw", "avx512dq", "avx512vl")
VARIANTS = {"AVX-512 VNNI": (*_AVX512, "avx512_vnni"), "AVX-512": _AVX512, "AVX-VNNI": ("avx_vnni",), "AVX2": ()}
"""What each form of the kernels needs besides AVX2, by Linux's names. The fastest comes first."""


class _Unavailable(Exception):
    """The kernels cannot be used on this machine. The message says why."""


class Library(ctypes.CDLL):
    """The compiled kernels."""

    variant = ""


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


class States(ctypes.Structure):
    """Queries, keys or values. It mirrors the struct in attention.c."""

    _fields_ = (("values", c_void_p), *((name, c_int64) for name in ("heads", "tokens", "head_stride", "token_stride")))


def usable_variants() -> list[str]:
    """Returns the variants that this processor can run, the fastest first."""
    features = set(Path("/proc/cpuinfo").read_text().split())
    if torch.backends.cpu.get_cpu_capability() != "AVX512":  # which ATEN_CPU_CAPABILITY can lower
        features -= set(_AVX512)
    return [name for name, needed in VARIANTS.items() if features.issuperset(needed)]


def flags_of(variant: str) -> list[str]:
    """Returns the compiler's flags that select a variant."""
    return [f"-m{feature.replace('_', '')}" for feature in VARIANTS[variant]]


@cache
def unavailable_reason() -> str:
    """Says why the kernels cannot be used here, or returns an empty string if they can. It tries only once."""
    try:
        library()
    except _Unavailable as error:
        return str(error)
    return ""


@cache
def library() -> Library:
    """Returns the compiled kernels. It raises where `unavailable_reason` gives one, so ask that first."""
    if platform.system() != "Linux" or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        raise _Unavailable("the int8 kernels need Linux on an x86 processor with AVX2")
    try:
        *wider, plainest = usable_variants()
        for variant in wider:
            with suppress(subprocess.CalledProcessError):  # an old compiler lacks some instructions
                return load(variant, flags_of(variant))
        return load(plainest, flags_of(plainest))
    except FileNotFoundError as error:
        raise _Unavailable("the int8 kernels need a C compiler; install gcc, or name one in CC") from error
    except subprocess.CalledProcessError as error:
        complaint = error.stderr.strip().partition("\n")[0][:200]
        raise _Unavailable(f"the int8 kernels did not compile ({complaint})") from error
    except OSError as error:
        raise _Unavailable(f"the int8 kernels cannot be loaded ({error})") from error


def load(variant: str, flags: Sequence[str]) -> Library:
    """Returns a variant of the kernels, which these further flags select."""
    found = _compiled([*shlex.split(os.environ.get("CC") or "gcc"), *_FLAGS, *flags])
    found.variant = variant
    found.attention.argtypes = (*[POINTER(States)] * 3, c_void_p, c_void_p, c_int64, c_float, c_int)
    found.gelu_tanh.argtypes = (c_void_p, c_void_p, c_int64, c_int)
    found.pack.argtypes = (POINTER(Matrix), c_void_p, c_int64, c_int64, c_int)
    found.linear.argtypes = (POINTER(Matrix), c_void_p, c_int64, c_int64, c_void_p, c_void_p, c_void_p, c_int)
    found.step.argtypes = (POINTER(Decoder), c_void_p, c_int64, c_void_p, c_void_p, c_int64, c_void_p, c_int)
    return found


def _compiled(command: list[str]) -> Library:
    """Loads the kernels from the user's cache folder, compiling them first if the sources or flags are new."""
    sources = [path.read_bytes() for path in sorted(_HERE.glob("*.[ch]"))]
    name = f"kernels-{hashlib.sha256(repr((command, sources)).encode()).hexdigest()[:16]}.so"
    folder = platformdirs.user_cache_path("peekchat", appauthor=False)
    if (folder / name).exists():
        return Library(str(folder / name))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch, may_keep = tempfile.TemporaryDirectory(dir=folder), True
    except OSError:  # a read-only home only costs a few seconds at each start
        scratch, may_keep = tempfile.TemporaryDirectory(), False
    with scratch:
        built = Path(scratch.name) / name
        files = [_HERE / source for source in _SOURCES]
        subprocess.run([*command, *files, "-o", built, "-lm"], check=True, capture_output=True, text=True)
        return Library(str(built.replace(folder / name) if may_keep else built))
