"""Reads recommended.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

Input = Literal["pictures", "video", "sound", "documents"]


@dataclass(frozen=True, slots=True)
class Recommended:
    purpose: str
    takes: tuple[Input, ...]
    parameters: float
    """In billions."""
    download_gb: float
    gated: bool = False
    english_only: bool = False


_TEXT = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
RECOMMENDED = TypeAdapter(dict[str, Recommended]).validate_python(tomllib.loads(_TEXT))
