"""Prints results as the Markdown tables that the docs hold."""

import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil


def table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        return "" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)

    print()
    for row in (titles, ["---"] * len(titles), *rows):
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)


def processor_has(flag: str) -> bool:
    return flag in Path("/proc/cpuinfo").read_text().split()


def machine() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    kind = ", ".join(filter(processor_has, ("avx2", "avx_vnni", "avx512bw", "avx512_vnni", "avx512_bf16")))
    return f"{name[1] if name else platform.machine()}, {psutil.cpu_count()} cores, {kind}"


def memory(process: int, field: str = "VmHWM") -> float:
    """In GB: the peak, or with VmRSS the present. Mapped weights count."""
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) * 1024 / 1e9
