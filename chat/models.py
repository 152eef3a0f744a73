"""Which model is loaded. Switching frees the old one, and a switch that fails brings it back."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from backends.protocol import Backend, Report
from chat.lock import FairLock
from messages.errors import BadInput, ModelError, PeekError, first_line
from messages.events import Progress
from messages.units import short_name
from settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ModelStatus:
    loaded: str = ""
    runs_on: str = ""
    loading: Progress | None = None
    error: str = ""
    """Why the last load failed."""


def _open_local(name: str, settings: Settings) -> Backend:
    from backends.local.backend import LocalBackend, LocalSettings

    return LocalBackend(name, LocalSettings(**settings.model_dump(include=set(LocalSettings.__dataclass_fields__))))


class Models:
    def __init__(self, settings: Settings, opener: Callable[[str, Settings], Backend] = _open_local) -> None:
        self._settings, self._opener = settings, opener
        self.lock = FairLock()
        self.status = ModelStatus()
        self.why = ""
        """Why the first model was chosen, if the user named none."""
        self._opened: dict[str, Backend] = {}
        self._fetched: set[str] = set()
        self._busy: dict[str, threading.RLock] = defaultdict(threading.RLock)
        self._choosing = threading.Lock()
        self._selection: object | None = None
        """Stands for the latest `select`, until it has ended."""

    @cached_property
    def first(self) -> str:
        if self._settings.model:
            return self._settings.model[0]
        with self._choosing:
            from backends.local.hardware import detect

            name, reason = detect(self._settings.device).default_model()
            self.why = f"Using {name}: {reason}. Name another with --model."
            return name

    @property
    def offered(self) -> list[str]:
        """The operator's models, and those that have been named since."""
        return list(dict.fromkeys([*self._settings.model, *self._opened]))

    def resolve(self, name: str | None) -> str:
        """The model that a visitor's choice means. Only this machine's own user may name a new one."""
        name = (name or "").strip() or self.status.loaded or self.first
        if not self._settings.is_private and name != self.first and name not in self._settings.model:
            raise BadInput("That model is not offered here.")
        return name

    def opened(self, name: str) -> Backend | None:
        return self._opened.get(name)

    def open(self, name: str) -> Backend:
        """The model without its weights: enough to plan and to count."""
        if name not in self._opened:
            with self._busy[name], self._noting_failure():
                if name not in self._opened:
                    self._opened[name] = self._opener(name, self._settings)
        return self._opened[name]

    def fetch(self, name: str, report: Report) -> None:
        with self._busy[name], self._noting_failure():
            if name not in self._fetched:
                self.open(name).fetch(self._also_to_status(report))
                self._fetched.add(name)
                if not self._selection:  # a stopped turn loads nothing, so nothing else would clear it
                    self.status = replace(self.status, loading=None)

    def load(self, name: str, report: Report) -> None:
        """The caller must hold the lock."""
        previous = self.status.loaded
        if name == previous:
            return None
        with self._noting_failure():
            if previous:
                self.status = ModelStatus(loading=Progress(f"Unloading {short_name(previous)}"))
                self._opened[previous].unload()
            try:
                return self._load(name, report)
            except ModelError as error:
                failure = str(error)
            # Out here the error is gone, and with it the traceback's hold on the half-loaded weights.
            self._fetched.discard(name)
            self._opened[name].unload()
            if previous:
                self._load(previous, report)
            raise ModelError(failure)

    def _load(self, name: str, report: Report) -> None:
        self.status = ModelStatus(name, self._opened[name].load(self._also_to_status(report)))
        log.info("%s is ready: %s", name, self.status.runs_on)

    def select(self, name: str | None) -> None:
        """Starts loading in the background. `status` shows how it goes, and the latest choice wins."""
        if name == self.status.loaded and not self.status.loading:
            self._selection, self.status = None, replace(self.status, error="")
            return
        self._selection = selection = object()
        self.status = replace(self.status, loading=Progress("Preparing the model"), error="")
        threading.Thread(target=self._select, args=(name, selection), name="load", daemon=True).start()

    def _select(self, name: str | None, selection: object) -> None:
        try:
            with self._noting_failure():
                chosen = name or self.first
                if self.why and not name:
                    log.info("%s", self.why)
                self.fetch(chosen, lambda progress: None)
                with self.lock.turn("", lambda position: None, threading.Event()):
                    if self._selection is selection:
                        self.load(chosen, lambda progress: None)
        except PeekError as error:
            log.error("%s", error)
        if self._selection is selection:
            self._selection, self.status = None, replace(self.status, loading=None)

    def _also_to_status(self, report: Report) -> Report:
        def both(progress: Progress) -> None:
            self.status = replace(self.status, loading=progress)
            report(progress)

        return both

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever it is, the page must not go on saying "loading"
            known = error if isinstance(error, PeekError) else ModelError(f"Loading failed: {first_line(error)}")
            self.status = replace(self.status, loading=None, error=str(known))
            if known is error:
                raise
            raise known from error
