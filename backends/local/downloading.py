"""Downloads a repository's files from the Hub, and says in words why that failed.

Weights come through a process of their own. Nothing else can end the Hub's Xet client, or a read that has stalled.
"""

import io
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from huggingface_hub import constants, errors, snapshot_download
from tqdm import tqdm  # not the Hub's subclass, which is switched off along with transformers' bars

from messages.errors import ModelError, first_line
from messages.events import Progress
from messages.units import byte_size, short_name

_NEVER = ["*/*"]
_REPORT_SECONDS = 0.2
_EXIT_SECONDS = 5


def download(name: str, patterns: Sequence[str], *, offline: bool = False, bar: type | None = None) -> Path:
    """Downloads the repository's top-level files that match `patterns`, in this thread, and returns their folder."""
    repo, _, revision = name.partition("@")
    try:
        wanted: dict[str, Any] = {"revision": revision or None, "allow_patterns": patterns, "ignore_patterns": _NEVER}
        return Path(snapshot_download(repo, **wanted, local_files_only=offline, tqdm_class=bar or _SilentBar))
    except Exception as error:  # the HTTP and Xet clients each have their own
        raise ModelError(_explain(error, repo, revision)) from error


def download_weights(name: str, patterns: Sequence[str], report: Callable[[Progress], None]) -> None:
    """Downloads large files. `report` is called five times a second, and ends the download if it raises.

    Files that are whole by then are kept. The Hub's client cannot resume the others, so they are removed.
    """
    root = str(Path(__file__).parents[2])
    variables = {"PYTHONPATH": root, "HF_ENDPOINT": constants.ENDPOINT, "HF_HUB_CACHE": str(constants.HF_HUB_CACHE)}
    command = [sys.executable, "-P", "-m", "backends.local.downloading", name, *patterns]
    repo = name.partition("@")[0]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | variables) as child:
        assert child.stdin and child.stdout
        try:
            _follow(short_name(repo), child.stdout, report)
        finally:
            child.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_EXIT_SECONDS)
            child.kill()


def _follow(name: str, output: Iterable[bytes], report: Callable[[Progress], None]) -> None:
    """Reports what the downloading process says, until it says that it is done. Raises if it fails."""
    said = queue.SimpleQueue[dict[str, Any]]()

    def read() -> None:
        with suppress(ValueError):  # the pipe has been closed
            for line in output:
                said.put(json.loads(line))
        said.put({"error": f"Downloading {name} was broken off. Try again; finished files are kept."})

    threading.Thread(target=read, name="download", daemon=True).start()
    progress = Progress(f"Downloading {name}")
    while True:
        report(progress)
        with suppress(queue.Empty):
            match said.get(timeout=_REPORT_SECONDS):
                case {"error": error}:
                    raise ModelError(error)
                case {"received": received, "total": total}:
                    amount = f"{byte_size(received)} of {byte_size(total)}"
                    progress = Progress(f"Downloading {name}: {amount}", received / total)
                case _:
                    return


def _explain(error: Exception, repo: str, revision: str) -> str:
    """Puts a failed download into words that say what to do next."""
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


class _SilentBar(tqdm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # The library makes bars for files, for bytes received and for bytes written. The last has a true total.
        self.counts_bytes = kwargs.get("unit") == "B" and not kwargs.get("desc", "").startswith("Downloading")
        super().__init__(*args, **kwargs | {"file": io.StringIO(), "disable": False})

    def display(self, *args: Any, **kwargs: Any) -> None:
        pass


# The downloading process


def _say(**facts: object) -> None:
    os.write(sys.stdout.fileno(), f"{json.dumps(facts)}\n".encode())


class _SayingBar(_SilentBar):
    def display(self, *args: Any, **kwargs: Any) -> None:
        if self.counts_bytes and self.total:
            _say(received=self.n, total=self.total)


def _download_and_say(name: str, patterns: Sequence[str]) -> None:
    try:
        download(name, patterns, bar=_SayingBar)
    except ModelError as error:
        _say(error=str(error))
    else:
        _say(done=True)


def _main(name: str, *patterns: str) -> None:
    """Downloads until stdin is closed, as it also is when the parent dies, and then removes its unfinished files."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    threading.Thread(target=_download_and_say, args=(name, patterns), daemon=True).start()
    sys.stdin.buffer.read()
    for file in psutil.Process().open_files():
        if file.path.endswith(".incomplete"):
            with suppress(OSError):  # Windows cannot remove an open file. It goes when the model is deleted.
                Path(file.path).unlink()
    os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
