"""The downloads of models' weights that are under way, whoever began them, and the way to cancel one."""

import threading
from contextlib import suppress
from dataclasses import dataclass

from media.stopping import progress_sink
from messages.errors import ModelError, PeekError, first_line
from messages.events import Progress
from messages.units import short_name
from turns.catalogue import Catalogue
from turns.workers import Workers


@dataclass(slots=True)
class _Download:
    progress: Progress
    is_cancelled: bool = False


class Downloads:
    """Downloads each model once, in a worker's thread. Only `cancel` ends one: it outlives whoever waits for it."""

    def __init__(self, catalogue: Catalogue, workers: Workers) -> None:
        self._catalogue, self._workers = catalogue, workers
        self._lock = threading.Lock()
        self._under_way: dict[str, _Download] = {}
        self._failures: dict[str, str] = {}

    @property
    def progress(self) -> dict[str, Progress]:
        """How far each has come, by its model's name."""
        with self._lock:
            return {name: download.progress for name, download in self._under_way.items()}

    @property
    def failures(self) -> dict[str, str]:
        """Why each model's last download failed. One that was cancelled has not failed."""
        with self._lock:
            return dict(self._failures)

    def fetch(self, name: str, owner: str = "") -> None:
        """Waits for a model's weights. Its progress is reported as the calling thread's own."""
        self._workers.run("download", owner, lambda: self._download(name), key=name)

    def start(self, name: str) -> None:
        """Begins a download that nobody waits for. It is in `progress` when this returns."""

        def fetch() -> None:
            with suppress(PeekError):  # it is in `failures`
                self.fetch(name)
            with self._lock:
                if self._under_way.get(name) is download:  # its work never began
                    del self._under_way[name]

        download = self._register(name)
        threading.Thread(target=fetch, name="download", daemon=True).start()

    def cancel(self, name: str) -> None:
        with self._lock:
            if name in self._under_way:
                self._under_way[name].is_cancelled = True

    def _register(self, name: str) -> _Download:
        with self._lock:
            self._failures.pop(name, None)
            return self._under_way.setdefault(name, _Download(Progress(f"Looking for {short_name(name)}")))

    def _download(self, name: str) -> None:
        download, outer = self._register(name), progress_sink.get()

        def report(progress: Progress) -> None:
            if download.is_cancelled:
                raise ModelError(f"The download of {short_name(name)} was cancelled.")
            download.progress = progress
            outer(progress)

        failure = ""
        try:
            if weights := self._catalogue.open(name).weights:
                weights.fetch(report)
        except PeekError as error:
            failure = str(error)
            raise
        except Exception as error:
            failure = f"Loading failed: {first_line(error)}"
            raise ModelError(failure) from error
        finally:
            with self._lock:
                self._under_way.pop(name, None)
                if failure and not download.is_cancelled:
                    self._failures[name] = failure
