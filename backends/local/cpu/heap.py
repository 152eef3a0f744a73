"""Tunes glibc's allocator for a model on the CPU. With any other C library, it does nothing."""

import ctypes
import platform
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def _call(function: str, *arguments: int) -> None:
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        getattr(ctypes.CDLL(None), function)(*arguments)


def share_between_threads() -> None:
    """Has threads that start from now on share one heap. Each would else keep what it once needed for a picture."""
    _call("mallopt", _ARENA_MAX, 1)


def keep_freed_memory() -> None:
    """Keeps freed memory for reuse. Otherwise each layer has to fault its activations' pages in again."""
    _call("mallopt", _MMAP_THRESHOLD, 16 << 20)
    _call("mallopt", _TRIM_THRESHOLD, 128 << 20)


def give_back() -> None:
    """Returns freed memory to the system, for when the next piece of work needs blocks of other sizes."""
    _call("malloc_trim", 0)
