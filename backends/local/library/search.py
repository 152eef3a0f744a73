"""Searches the Hub for models that see."""

import re
import threading
from dataclasses import dataclass
from typing import Any

import httpx2
from cachetools import TTLCache, cached
from huggingface_hub import constants, get_session
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from pydantic import BaseModel, TypeAdapter, ValidationError

from messages.errors import ModelError, first_line

_TASKS = ("image-text-to-text", "any-to-any")
_FIELDS = ("downloads", "gated", "safetensors", "tags")
_OTHER_RUNTIMES = {"gguf", "mlx"}
_MAX_ASKED, _MAX_FOUND = 50, 20
_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Found:
    name: str
    is_gated: bool
    parameters: float
    """In billions. It is 0 if the Hub does not say, or if the weights are quantized."""
    download_bytes: int
    """0 if the Hub does not say, or if the weights are quantized."""


class _Weights(BaseModel):
    parameters: dict[str, int] = {}
    """How many values there are of each type, such as BF16."""


class _Listed(BaseModel):
    """A model as /api/models describes it."""

    id: str
    downloads: int | None = 0
    gated: bool | str | None = False
    safetensors: _Weights | None = None
    tags: list[str] = []

    def as_found(self) -> Found:
        counts = self.safetensors.parameters if self.safetensors else {}
        bits = {kind: re.fullmatch(r"B?F(16|32)", kind) for kind in counts}
        plain = {kind: int(found[1]) for kind, found in bits.items() if found}
        size = sum(counts[kind] * width // 8 for kind, width in plain.items())
        parameters = sum(counts[kind] for kind in plain)
        if parameters < 0.99 * sum(counts.values()):  # packed values are not counted as they are stored
            return Found(self.id, bool(self.gated), 0, 0)
        return Found(self.id, bool(self.gated), parameters / 1e9, size)


@cached(TTLCache(32, 600), key=lambda words: (constants.ENDPOINT, words), lock=threading.Lock())
def search(words: str) -> tuple[Found, ...]:
    """Returns the models with these words in their names, the most downloaded first, less those for other runtimes."""
    listed = {one.id: one for task in _TASKS for one in _ask(words, task)}
    usable = [one for one in listed.values() if _OTHER_RUNTIMES.isdisjoint(one.tags)]
    usable.sort(key=lambda one: -(one.downloads or 0))
    return tuple(one.as_found() for one in usable[:_MAX_FOUND])


def _ask(words: str, task: str) -> list[_Listed]:
    """Makes the request that the Hub's `list_models` would, but with a timeout."""
    query: dict[str, Any] = {"search": words, "pipeline_tag": task, "sort": "downloads", "limit": _MAX_ASKED}
    url, headers = f"{constants.ENDPOINT}/api/models", build_hf_headers()
    try:
        answer = get_session().get(url, params=query | {"expand": _FIELDS}, headers=headers, timeout=_SECONDS)
        return TypeAdapter(list[_Listed]).validate_json(answer.raise_for_status().content)
    except httpx2.HTTPStatusError as error:
        raise ModelError(f"The Hub cannot be searched: it answered {error.response.status_code}.") from error
    except ValidationError as error:
        raise ModelError("The Hub cannot be searched: its answer is not a list of models.") from error
    except (httpx2.HTTPError, OfflineModeIsEnabled) as error:
        raise ModelError(f"The Hub cannot be reached ({first_line(error)}). Check the network.") from error
