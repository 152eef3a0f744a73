"""The models in the Hub's cache. Other programs share it, so what peekchat cannot use is never listed or deleted."""

import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from huggingface_hub import CachedRepoInfo, CachedRevisionInfo, HFCacheInfo, constants, scan_cache_dir
from huggingface_hub.errors import CacheNotFound

from backends.local.checkpoint import ADAPTER_CONFIG, Checkpoint
from messages.errors import ModelError

Role = Literal["chat", "speech", "search"]
"""What a model is for: answering, transcribing speech, or finding the pages and frames that a question is about."""

_HELPERS: dict[str, Role] = {"whisper": "speech", "siglip": "search", "siglip2": "search"}
_SENSES = {"vision_config", "vit_config", "visual_tokenizer_config", "thinker_config", "audio_config", "encoder"}
_WRITES_TEXT = re.compile("Generation|CausalLM|Ovis|Omni|VisionEncoderDecoder")
_VALUE_BYTES = {"float32": 4}
"""Any other type is taken to have two bytes."""


@dataclass(frozen=True, slots=True)
class Stored:
    """One repository in the cache."""

    name: str
    """Its Hub id, with an @revision if its main branch is not here."""
    role: Role
    disk_bytes: int
    is_whole: bool
    parameters: float = 0
    """In billions, by the size of its weights. It is 0 for an adapter, or if that says too little."""


def folder() -> Path:
    return Path(constants.HF_HUB_CACHE).expanduser()


def free_bytes() -> int:
    """Returns the room on the disk that the cache is on, or will be made on."""
    existing = next(path for path in (folder(), *folder().absolute().parents) if path.exists())
    return shutil.disk_usage(existing).free


def list_stored(also: Collection[str] = ()) -> list[Stored]:
    """Returns the models that see or hear, their adapters, the helpers, and any that `also` names."""
    cache = _scan()
    opened = {repo: found for repo in cache.repos if repo.repo_type == "model" and (found := _open(repo))}
    wanted = {name.partition("@")[0] for name in also}
    roles = {repo.repo_id: _role(found) for repo, found in opened.items()}
    bases = wanted | {repo for repo, role in roles.items() if role == "chat"}
    listed = []
    for repo, found in opened.items():
        is_wanted = repo.repo_id in wanted or found.config.get("base_model_name_or_path") in bases
        if role := roles[repo.repo_id] or ("chat" if is_wanted else None):
            unfinished = (one.size_on_disk for one in cache.incomplete_files if repo.repo_path in one.file_path.parents)
            size = repo.size_on_disk + sum(unfinished)
            listed.append(Stored(found.name, role, size, _is_whole(found), _parameters(found)))
    return sorted(listed, key=lambda one: one.name.lower())


def delete(name: str) -> None:
    """Deletes every revision of a repository from the cache."""
    cache = _scan()
    for repo in cache.repos:
        if (repo.repo_type, repo.repo_id) == ("model", name.partition("@")[0]):
            alone = replace(cache, repos=frozenset([repo]))  # a fork has the same commits
            alone.delete_revisions(*(revision.commit_hash for revision in repo.revisions)).execute()
            if repo.repo_path.exists():
                raise ModelError(f"{name} could not be deleted. Check the permissions of {repo.repo_path}.")


def _scan() -> HFCacheInfo:
    # A download that ends, or another program, can take a file away in the middle of a scan.
    with suppress(CacheNotFound, FileNotFoundError):
        return scan_cache_dir(folder())
    return HFCacheInfo(0, frozenset(), frozenset(), [])


def _open(repo: CachedRepoInfo) -> Checkpoint | None:
    """Reads the config of a repository's main branch, or else of its newest revision."""

    def rank(revision: CachedRevisionInfo) -> tuple[bool, float]:
        return "main" in revision.refs, revision.last_modified

    if revision := max(repo.revisions, key=rank, default=None):
        pin = "" if "main" in revision.refs else f"@{min(revision.refs, default=revision.commit_hash)}"
        found = Checkpoint(repo.repo_id + pin, revision.snapshot_path, {})
        with suppress(ModelError):
            return found.with_config(ADAPTER_CONFIG if found.is_adapter else "config.json")
    return None


def _role(found: Checkpoint) -> Role | None:
    if found.model_type in _HELPERS:
        return _HELPERS[found.model_type]
    writes_text = _WRITES_TEXT.search(str(found.config.get("architectures") or "Generation"))
    return "chat" if writes_text and not _SENSES.isdisjoint(found.config) else None


def _is_whole(found: Checkpoint) -> bool:
    try:
        return bool(found.weight_files)
    except ModelError:  # its index is damaged
        return False


def _parameters(found: Checkpoint) -> float:
    if found.is_adapter or "quantization_config" in found.config or not _is_whole(found):
        return 0
    dtype = str(found.config.get("dtype") or found.config.get("torch_dtype"))
    return found.weight_bytes / _VALUE_BYTES.get(dtype, 2) / 1e9
