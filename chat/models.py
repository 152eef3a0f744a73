"""Which model is loaded. Switching frees the old one, and a switch that fails brings it back."""

import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from backends.protocol import Backend, Report
from chat.lock import FairLock
from messages.errors import BadInput, EngineError, ModelError, PeekError, first_line
from messages.events import Progress
from messages.units import short_name
from settings import Settings

if TYPE_CHECKING:
    from backends.remote.engine import Engine

log = logging.getLogger(__name__)

_ENGINE_PAUSE = 3.0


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


def _connect(settings: Settings) -> "Engine":
    from backends.remote.engine import Engine

    return Engine(settings.remote, settings.remote_key, settings.remote_timeout)


class Models:
    def __init__(self, settings: Settings, opener: Callable[[str, Settings], Backend] = _open_local) -> None:
        self._settings, self._opener = settings, opener
        self.lock = FairLock()
        self.remote_lock = FairLock(settings.remote_concurrency)
        self._engine = _connect(settings) if settings.remote else None
        self._resident = ""
        """The local model whose weights are in memory."""
        self._runs_on: dict[str, str] = {}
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
        if self._engine:
            if not (served := self._engine.refresh()):
                raise EngineError(f"The engine at {self._engine.where} serves no model.")
            return served[0]
        with self._choosing:
            from backends.local.hardware import detect

            name, reason = detect(self._settings.device).default_model()
            self.why = f"Using {name}: {reason}. Name another with --model."
            return name

    @property
    def offered(self) -> list[str]:
        """The operator's models, the engine's, and those that have been named since."""
        return list(
            dict.fromkeys([*self._settings.model, *(self._engine.listed if self._engine else ()), *self._opened])
        )

    @property
    def has_answered(self) -> bool:
        """Whether a local model has ever been ready. From then on a caller waits through a switch."""
        return bool(self._runs_on)

    def refresh(self) -> None:
        """Asks the engine what it serves now. If it is down, the last list stands, if there is one."""
        try:
            if self._engine:
                self._engine.refresh()
        except EngineError:
            if not self.offered:
                raise

    def resolve(self, name: str | None) -> str:
        """The model that a visitor's choice means. Only this machine's own user may name a new one."""
        name = (name or "").strip() or self.status.loaded or self.first
        if not self._settings.is_private and name not in self.offered and name != self.first:
            raise BadInput("That model is not offered here.")
        return name

    def opened(self, name: str) -> Backend | None:
        return self._opened.get(name)

    def open(self, name: str) -> Backend:
        """The model without its weights: enough to plan and to count."""
        if name not in self._opened:
            with self._busy[name], self._noting_failure():
                if name not in self._opened:
                    self._opened[name] = self._open(name)
        return self._opened[name]

    def _open(self, name: str) -> Backend:
        """With an engine, a name is local only if it is a folder, or the engine says that it does not serve it."""
        engine, settings = self._engine, self._settings
        if engine and name not in engine.listed and not os.path.isdir(name):  # noqa: PTH112 (Path raises on long names)
            engine.refresh()
        if not engine or name not in engine.listed:
            return self._opener(name, settings)
        from backends.remote.backend import RemoteBackend

        return RemoteBackend(name, engine, settings.context, settings.media_tokens)

    def can_warm(self, name: str) -> bool:
        return name == self._resident

    def lock_for(self, name: str) -> FairLock:
        return self.remote_lock if self.open(name).capabilities.remote else self.lock

    def fetch(self, name: str, report: Report) -> None:
        with self._busy[name], self._noting_failure():
            if name not in self._fetched:
                self.open(name).fetch(self._also_to_status(report))
                self._fetched.add(name)
                if not self._selection:  # a stopped turn loads nothing, so nothing else would clear it
                    self.status = replace(self.status, loading=None)

    def load(self, name: str, report: Report) -> None:
        """The caller must hold `lock_for(name)`."""
        previous = self._resident
        if name == previous or self._opened[name].capabilities.remote:
            if name != self.status.loaded:
                self.status = ModelStatus(name, self._runs_on.get(name) or self._opened[name].load(report))
            return None
        with self._noting_failure():
            if previous:
                self._resident, self.status = "", ModelStatus(loading=Progress(f"Unloading {short_name(previous)}"))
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
        self._runs_on[name] = self._opened[name].load(self._also_to_status(report))
        self._resident, self.status = name, ModelStatus(name, self._runs_on[name])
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
        complaint = ""
        while self._selection is selection:
            try:
                with self._noting_failure():
                    self._bring_up(name, selection)
                break
            except PeekError as error:
                if complaint != (complaint := str(error)):
                    log.error("%s", error)
                # An engine that was started along with us may take minutes to come up.
                if self.status.loaded or not isinstance(error, EngineError):
                    break
                time.sleep(_ENGINE_PAUSE)
        if self._selection is selection:
            self._selection, self.status = None, replace(self.status, loading=None)

    def _bring_up(self, name: str | None, selection: object) -> None:
        chosen = name or self.first
        if self.why and not name:
            log.info("%s", self.why)
        self.fetch(chosen, lambda progress: None)
        with self.lock_for(chosen).turn("", lambda position: None, threading.Event()):
            if self._selection is selection:
                self.load(chosen, lambda progress: None)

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
