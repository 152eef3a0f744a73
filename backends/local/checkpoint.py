"""Finds a checkpoint's files, in a folder or on the Hub, and says what is wrong when it cannot."""

import json
import logging
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import constants, errors, get_cached_repo_tree, model_info, try_to_load_from_cache

from backends.local import downloading
from backends.protocol import Report
from messages.errors import ModelError, first_line
from messages.units import byte_size

log = logging.getLogger(__name__)

DESCRIPTION = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken"]
"""The files of a checkpoint that are not its weights."""
ADAPTER_CONFIG = "adapter_config.json"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
"""The only weights that are fetched, whole or in shards. Repositories also hold fp32 copies, and other runtimes'."""
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_CACHED_WAIT = 5
"""Seconds that the Hub gets to answer about a model that is already here."""


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The folder of a model or an adapter, and its config. The weights may not have been downloaded yet."""

    name: str
    """As the user gave it: a folder, or a Hub id with an optional @revision."""
    folder: Path
    config: dict[str, Any]
    offline: bool = False
    """The Hub did not answer, so only what is on the disk is used."""

    @property
    def model_type(self) -> str:
        return str(self.config.get("model_type", ""))

    @property
    def is_adapter(self) -> bool:
        return (self.folder / ADAPTER_CONFIG).exists()

    def with_config(self, file: str) -> "Checkpoint":
        return replace(self, config=self.read_json(file))

    @property
    def _weight_names(self) -> tuple[str, ...]:
        return _ADAPTER_WEIGHTS if self.is_adapter else _WEIGHTS

    @property
    def revision(self) -> str:
        """Tells these weights from those that had the same name before: a Hub commit, or sizes and times of files."""
        if not Path(self.name).expanduser().is_dir():
            return self.folder.name
        return " ".join(f"{file.stat().st_size}@{file.stat().st_mtime_ns}" for file in self.weight_files)

    def read_json(self, file: str) -> dict[str, Any]:
        return _read_json(self.name, self.folder / file)

    def _index(self, name: str) -> dict[str, Any]:
        """Reads the index of a weights file that comes in shards. It is empty if there is none."""
        index = f"{name}.index.json"
        return self.read_json(index) if (self.folder / index).exists() else {}

    def _shards(self, name: str) -> list[str]:
        return sorted(set(self._index(name).get("weight_map", {}).values())) or [name]

    @property
    def weight_files(self) -> list[Path]:
        """The weight files that transformers would load. The list is empty until all of them are here."""
        for name in self._weight_names:
            for names in ([name], self._shards(name)):
                files = [self.folder / file for file in names]
                if all(file.exists() for file in files):
                    return files
        return []

    @property
    def weight_bytes(self) -> int:
        """The size of the weight files. Before the download it is what the index says, or 0 with no index."""
        listed = self._index(_WEIGHTS[0]).get("metadata", {}).get("total_size", 0)
        return sum(file.stat().st_size for file in self.weight_files) or int(listed)

    def fetch_weights(self, report: Report) -> None:
        """Downloads the weights unless they are here, safetensors for choice. Raises if there are none."""
        if not Path(self.name).expanduser().is_dir():
            for name in self._weight_names:
                if not self.weight_files:
                    self._download([name, *self._shards(name)], report)
        if self.is_adapter and not self.weight_files:
            raise ModelError(f"The adapter {self.name} has no {_ADAPTER_WEIGHTS[0]}. Save it with save_pretrained.")
        if not self.weight_files:
            raise ModelError(
                f"{self.name} has no safetensors weights, or lacks some. Choose the model's transformers checkpoint."
            )

    def _download(self, files: list[str], report: Report) -> None:
        # The folder is named after its commit, so the weights are of the revision that the config came from.
        repo, commit = self.name.partition("@")[0], self.folder.name
        if self.offline:
            downloading.download(f"{repo}@{commit}", files, offline=True)
            return
        with suppress(errors.CachedRepoTreeNotFoundError):
            listed = [file for file in get_cached_repo_tree(repo, revision=commit) if file.path in files]
            if not listed:
                return
            self._check_room(sum(file.size for file in listed if not (self.folder / file.path).exists()))
        downloading.download_weights(f"{repo}@{commit}", files, report)

    def _check_room(self, needed: int) -> None:
        free = shutil.disk_usage(self.folder).free
        if needed > free:
            raise ModelError(
                f"{self.name} needs {byte_size(needed)} of disk, and {byte_size(free)} is free. "
                "Delete a model that you do not use, or set HF_HOME to another disk."
            )


def locate(name: str) -> Checkpoint:
    """Finds the folder of a model or an adapter by its path or Hub id, and downloads everything but its weights.

    Its config is not read yet.
    """
    folder, offline = Path(name).expanduser(), False
    if not folder.is_dir():
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w./-]+)?", name):
            raise ModelError(f"There is no folder {name}, and it is not a Hub id such as owner/model.")
        offline = _is_hub_silent(name)
        folder = downloading.download(name, DESCRIPTION, offline=offline)
    return Checkpoint(name, folder, {}, offline)


def find(name: str) -> Checkpoint:
    """Finds a checkpoint by its folder or Hub id, and reads its config."""
    return locate(name).with_config("config.json")


def _is_hub_silent(name: str) -> bool:
    """Whether a request to the Hub times out.

    `snapshot_download` waits for ever on a Hub, or a captive portal, that takes the connection and says nothing.
    """
    repo, _, revision = name.partition("@")
    with suppress(Exception):  # the download will meet any other failure again, and explain it
        cached = (
            try_to_load_from_cache(repo, file, revision=revision or None) for file in ("config.json", ADAPTER_CONFIG)
        )
        is_here = any(isinstance(path, str) for path in cached)
        seconds = _CACHED_WAIT if is_here else constants.HF_HUB_ETAG_TIMEOUT
        try:
            model_info(repo, revision=revision or None, timeout=seconds)
        except httpx2.TimeoutException:
            if is_here:
                log.warning("The Hub does not answer, so the copy of %s that is here is used.", repo)
            return True
    return False


def _read_json(name: str, path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        inner = sorted(file.parent.name for file in path.parent.glob(f"*/{ADAPTER_CONFIG}"))
        raise ModelError(
            f"{name} has no {path.name}, so it is not a transformers checkpoint or a PEFT adapter (GGUF is neither)."
            + (f" Its folder {inner[-1]} holds an adapter." if inner else "")
        ) from None
    except (OSError, ValueError, RecursionError) as error:
        raise ModelError(f"The {path.name} of {name} cannot be read: {first_line(error)}.") from error
    if not isinstance(content, dict):
        raise ModelError(f"The {path.name} of {name} is not a JSON object.")
    return content
