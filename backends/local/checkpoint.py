"""Finds a checkpoint's files, in a folder or on the Hub, and says what is wrong when it cannot."""

import io
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import errors, snapshot_download
from tqdm import tqdm  # not the Hub's subclass, which is switched off along with transformers' bars

from backends.protocol import Report
from messages.errors import ModelError, first_line
from messages.events import Progress
from messages.units import byte_size, short_name

_DESCRIPTION = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken"]
_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
_NEVER = ["*/*", "consolidated*"]  # other runtimes' copies of the weights


@dataclass(frozen=True, slots=True)
class Checkpoint:
    name: str
    """As the user gave it: a folder, or a Hub id with an optional @revision."""
    folder: Path
    config: dict[str, Any]

    @property
    def model_type(self) -> str:
        return str(self.config.get("model_type", ""))

    def read_json(self, file: str) -> dict[str, Any]:
        return _read_json(self.name, self.folder / file)

    @property
    def weight_bytes(self) -> int:
        return sum(file.stat().st_size for pattern in _WEIGHTS for file in self.folder.glob(pattern))

    def fetch_weights(self, report: Report) -> None:
        if not Path(self.name).expanduser().is_dir():
            # The folder is named after its commit, so the weights are of the revision that the config came from.
            pinned = f"{self.name.partition('@')[0]}@{self.folder.name}"
            for pattern in _WEIGHTS:
                _download(pinned, [pattern], report)
                if any(self.folder.glob(pattern)):
                    break
        if not self.weight_bytes:
            raise ModelError(f"{self.name} has no safetensors weights. Choose the model's transformers checkpoint.")


def find(name: str) -> Checkpoint:
    """Fetches everything but the weights."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w./-]+)?", name):
            raise ModelError(f"There is no folder {name}, and it is not a Hub id such as owner/model.")
        folder = _download(name, _DESCRIPTION, lambda progress: None)
    return Checkpoint(name, folder, _read_json(name, folder / "config.json"))


def _read_json(name: str, path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise ModelError(
            f"{name} has no {path.name}, so it is not a transformers checkpoint (GGUF and adapters are not)."
        ) from None
    except (OSError, ValueError) as error:
        raise ModelError(f"The {path.name} of {name} cannot be read: {first_line(error)}.") from error
    if not isinstance(content, dict):
        raise ModelError(f"The {path.name} of {name} is not a JSON object.")
    return content


def _download(name: str, patterns: list[str], report: Report) -> Path:
    repo, _, revision = name.partition("@")

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            # The library makes bars for files, for bytes received and for bytes written. The last has a true total.
            self.wanted = kwargs.get("unit") == "B" and not kwargs.get("desc", "").startswith("Downloading")
            super().__init__(*args, **kwargs | {"file": io.StringIO(), "disable": False})

        def display(self, *args: Any, **kwargs: Any) -> None:
            if self.wanted and self.total:
                amount = f"{byte_size(self.n)} of {byte_size(self.total)}"
                report(Progress(f"Downloading {short_name(repo)}: {amount}", self.n / self.total))

    try:
        return Path(
            snapshot_download(
                repo, revision=revision or None, allow_patterns=patterns, ignore_patterns=_NEVER, tqdm_class=Bar
            )
        )
    except Exception as error:  # the HTTP and Xet clients each have their own
        raise ModelError(_explain(error, repo, revision)) from error


def _explain(error: Exception, repo: str, revision: str) -> str:
    causes = [error, error.__cause__]
    status = next((cause.response.status_code for cause in causes if isinstance(cause, errors.HfHubHTTPError)), None)
    if any(isinstance(cause, errors.GatedRepoError) for cause in causes):
        return f"{repo} is gated. Accept its terms at huggingface.co/{repo}, then run `hf auth login` or set HF_TOKEN."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{repo} has no revision {revision}. Leave out the @ part to use its main branch."
    if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
        return (
            f"{repo} was not found: it is not a folder here, nor a model that the Hub will serve. "
            "Check the name; for a private model, run `hf auth login`."
        )
    if isinstance(error, OSError) and error.errno:
        return f"{repo} cannot be saved: {error.strerror}. Make room, or set HF_HOME to another disk."
    if isinstance(error, errors.LocalEntryNotFoundError):
        return f"{repo} is not fully downloaded, and the Hub cannot be reached. Go online, or give a folder."
    return f"Downloading {repo} failed ({first_line(error)}). Try again; finished files are kept."
