"""Which models are loaded. Switching frees the old one, and a switch that fails brings it back."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from backends.protocol import Report, Weights
from media.stopping import check_stop, progress_sink, reporting_to, stop_flag
from messages.errors import Abandoned, BadInput, EngineError, ModelError, PeekError, first_line
from messages.events import Progress
from messages.units import short_name
from settings.server import ServerSettings
from turns import last_choice
from turns.catalogue import Catalogue
from turns.downloads import Downloads
from turns.fair_lock import FairLock
from turns.redaction import redact
from turns.workers import Workers

log = logging.getLogger(__name__)

_ENGINE_PAUSE = 3.0
_UNLOAD_WAIT = 3.0
_REMOTE = "on a remote engine"


@dataclass(frozen=True, slots=True)
class ModelStatus:
    """What the page's header shows."""

    loaded: str = ""
    runs_on: str = ""
    loading: Progress | None = None
    error: str = ""
    """Why the last load failed."""
    is_deleted: bool = False
    """Whether the model's files have been deleted, so that using it downloads them again."""


@dataclass(slots=True, eq=False)
class _Selection:
    """A choice of model that is being brought up in the background."""

    name: str | None
    is_remembered: bool = False
    superseded: threading.Event = field(default_factory=threading.Event)


class LoadedModels:
    """Downloads, loads and unloads the catalogue's models, and holds the queues in which turns wait for them."""

    def __init__(self, settings: ServerSettings, catalogue: Catalogue, workers: Workers) -> None:
        self._settings, self._catalogue = settings, catalogue
        self.downloads = Downloads(catalogue, workers)
        self.local_queue = FairLock()
        """Whoever holds it may use, load and unload any local model."""
        self.remote_queue = FairLock(settings.remote_concurrency)
        self._lock = threading.Lock()
        """Guards the fields below, from which `status` is derived."""
        self._resident: dict[str, str] = {}
        """The local models whose weights are in memory, and how each runs."""
        self._current = ""
        """The model that was made ready last, unless it has been unloaded since."""
        self._activities: dict[object, Progress] = {}
        """The selections, downloads and loads that are under way, oldest first."""
        self._error = ""
        self._fetched: set[str] = set()
        self._deleted: set[str] = set()
        self._selection: _Selection | None = None
        self._has_been_ready = False

    # Status

    @property
    def status(self) -> ModelStatus:
        with self._lock:
            runs_on = self._resident.get(self._current, _REMOTE if self._current else "")
            loading = next(reversed(self._activities.values()), None)
            return ModelStatus(self._current, runs_on, loading, self._error)

    def status_of(self, name: str) -> ModelStatus:
        """Returns the status for a page that has chosen this model, which need not be the one that answered last."""
        status = self.status
        error = self._unavailable_reason(name or status.loaded) or status.error
        status = replace(status, error=redact(error, self._settings))
        if status.loading or not name or name == status.loaded:
            return status
        idle = _REMOTE if self._catalogue.is_on_engine(name) else "loads with your next message"
        if name in self._deleted and not self._catalogue.opened(name):
            return replace(status, loaded=name, runs_on="", is_deleted=True)
        return replace(status, loaded=name, runs_on=self._resident.get(name, idle))

    @property
    def loaded(self) -> list[str]:
        """The local models whose weights are in memory."""
        with self._lock:
            return list(self._resident)

    @property
    def is_starting(self) -> bool:
        """Whether the first model is still on its way. Once one has been ready, callers wait through a switch."""
        status = self.status
        return bool(status.loading) and not status.loaded and not self._has_been_ready

    @property
    def health(self) -> Literal["ready", "loading", "failed"]:
        """The answer of /healthz. A switch of model is no outage, as turns wait for it."""
        status = self.status
        if any(self._unavailable_reason(name) for name in (status.loaded, *self._resident)):
            return "failed"
        if status.loaded or (status.loading and self._has_been_ready):
            return "ready"
        return "failed" if status.error and not status.loading else "loading"

    def _unavailable_reason(self, name: str) -> str:
        backend = self._catalogue.opened(name)
        return (backend and backend.unavailable_reason()) or ""

    def resolve(self, name: str | None) -> str:
        """Returns the model that a visitor's choice means. No choice means the one that is loaded."""
        name = (name or "").strip() or self._current or self._catalogue.first
        self._catalogue.check_choice(name)
        return name

    @property
    def is_cpu_busy(self) -> bool:
        """Whether a model is answering or warming, and does so on the CPU."""
        resident = [self._weights(name) for name in list(self._resident)]
        return self.local_queue.held > 0 and any(weights.weight_bytes["cpu"] for weights in resident)

    def can_warm(self, name: str) -> bool:
        return name in self._resident and not self._settings.on_zero_gpu

    def queue_for(self, name: str) -> FairLock:
        return self.remote_queue if self._catalogue.open(name).capabilities.remote else self.local_queue

    # Downloading and loading. Progress goes to `status`, and is reported as the calling thread's own.

    def fetch(self, name: str, owner: str = "") -> None:
        """Downloads a model's weights. Stop ends the wait for them, but a download that has begun goes on."""
        with self._activity():
            weights = self._catalogue.open(name).weights
            if weights and name not in self._fetched:
                self.downloads.fetch(name, owner)
                with self._lock:
                    self._fetched.add(name)

    def load(self, name: str, keep_loaded: str = "") -> None:
        """Makes a fetched model ready. The caller must hold `queue_for(name)`.

        It frees the other local models, but not `keep_loaded` if both fit. A base and its adapters stay together.
        """
        weights = self._catalogue.open(name).weights
        if weights and name not in self._resident:
            with self._activity() as report:
                self._switch(name, keep_loaded, report)
        elif name != self._current:
            if weights:
                weights.make_room(self._resident_besides(name))
            with self._lock:
                self._current, self._error = name, ""

    @contextmanager
    def without(self, repo: str) -> Iterator[None]:
        """Unloads and closes the models that need a repository's files, and loads none during the block."""
        if not self._catalogue.using(repo):
            yield
            return
        gave_up = threading.Event()
        timer = threading.Timer(_UNLOAD_WAIT, gave_up.set)
        timer.start()
        try:
            with self.local_queue.hold("", lambda position: None, gave_up):
                names = self._catalogue.using(repo)
                current = self._current
                self._unload(lambda progress: None, but=[name for name in self._resident if name not in names])
                self._catalogue.forget(names)
                with self._lock:
                    self._current = "" if current in names else current
                    self._fetched.difference_update(names)
                    self._deleted.update(names)
                yield
        except Abandoned:
            raise BadInput("A model is answering or loading. Wait for it, or press Stop, and delete again.") from None
        finally:
            timer.cancel()

    def load_all(self) -> None:
        """Loads every local model on offer, in this thread. ZeroGPU takes the weights over as the page is launched."""
        offered = self._settings.model or [self._catalogue.first]
        local = [name for name in offered if self._catalogue.open(name).weights]
        for name in reversed(local):
            others = [self._weights(other) for other in local if other != name]
            with self._activity() as report:
                self._weights(name).fetch(report)
                self._fetched.add(name)
                try:
                    self._load_weights(name, others, report)
                except ModelError as error:
                    raise ModelError(f"{error} Every --model is kept loaded here." if others else str(error)) from None

    def _switch(self, name: str, keep_loaded: str, report: Report) -> None:
        """Unloads the other models and loads this one. If that fails, the previous one is loaded again."""
        if self._sharing(name):
            self._load_weights(name, self._resident_besides(name), report)
            self._weights(name).make_room(self._resident_besides(name))
            return
        previous = next(reversed(self._resident), "")
        self._unload(report, but=self._sharing(keep_loaded))
        kept = self._resident_besides(name)
        if kept and self._weights(name).fits(kept):
            with suppress(ModelError):  # it may still load alone
                self._load_weights(name, kept, report)
                self._weights(name).make_room(kept)
                return
        self._unload(report)
        try:
            self._load_weights(name, [], report)
        except ModelError:
            with self._lock:
                self._fetched.discard(name)
            if previous:
                with suppress(ModelError):
                    self._load_weights(previous, [], report)
            raise

    def _load_weights(self, name: str, keep_loaded: Sequence[Weights], report: Report) -> None:
        """Loads one model. Whatever goes wrong is raised as a ModelError, once the memory is free again."""
        try:
            runs_on = self._weights(name).load(report, keep_loaded)
        except PeekError as error:
            failure = str(error)
        except Exception as error:
            log.exception("Loading %s failed", name)
            failure = f"Loading {short_name(name)} failed: {first_line(error)}"
        else:
            with self._lock:
                self._resident[name] = runs_on
                self._current, self._error, self._has_been_ready = name, "", True
            log.info("%s is ready: %s", name, runs_on)
            return
        # Out here the error is gone, and with it the traceback's hold on the half-loaded weights.
        self._weights(name).unload()
        raise ModelError(failure)

    def _unload(self, report: Report, but: Sequence[str] = ()) -> None:
        for name in [name for name in self._resident if name not in but]:
            report(Progress(f"Unloading {short_name(name)}"))
            with self._lock:
                del self._resident[name]
                self._current = ""
            self._weights(name).unload()

    def _weights(self, name: str) -> Weights:
        weights = self._catalogue.open(name).weights
        assert weights
        return weights

    def _sharing(self, name: str) -> list[str]:
        """Returns the loaded models that run on the same copy of weights as this one, which may be among them."""
        backend = self._catalogue.opened(name)
        base = backend.weights.base if backend and backend.weights else None
        return [other for other in self._resident if self._weights(other).base is base]

    def _resident_besides(self, name: str) -> list[Weights]:
        return [self._weights(other) for other in self._resident if other != name]

    @contextmanager
    def _activity(self) -> Iterator[Report]:
        """Shows the progress of a block in `status`, and then any failure. Yields the function to report to."""
        activity, outer = object(), progress_sink.get()
        failure = ""

        def report(progress: Progress) -> None:
            with self._lock:
                self._activities[activity] = progress
            outer(progress)

        try:
            with reporting_to(report):
                yield report
        except Abandoned:
            raise
        except PeekError as error:
            failure = str(error)
            raise
        except Exception as error:
            failure = f"Loading failed: {first_line(error)}"
            raise ModelError(failure) from error
        finally:
            with self._lock:
                self._activities.pop(activity, None)
                self._error = failure or self._error

    # In the background

    def select(self, name: str | None, *, remember: bool = False) -> None:
        """Starts to bring up a model, or with None the first. `status` shows how it goes. The latest choice wins.

        With `remember`, a model that loads is also the one that the next start takes.
        """
        selection = _Selection(name, remember)
        with self._lock:
            if self._selection:
                self._selection.superseded.set()
            self._selection, self._error = selection, ""
            is_ready = name == self._current and not self._activities
            if not is_ready:
                self._activities[selection] = Progress("Preparing the model")
        if not is_ready:
            threading.Thread(target=self._bring_up, args=(selection,), name="load", daemon=True).start()
        elif name and remember:
            last_choice.write(self._settings, name)

    def _bring_up(self, selection: _Selection) -> None:
        """Fetches and loads a selection. It keeps trying an engine, which may take minutes to start along with us."""
        stop_flag.set(selection.superseded)
        logged = ""
        while True:
            try:
                with suppress(Abandoned), self._activity():
                    self._fetch_and_load(selection)
                return
            except PeekError as error:
                if str(error) != logged:
                    log.error("%s", error)
                    logged = str(error)
                if self._current or not isinstance(error, EngineError):
                    return
            finally:
                with self._lock:
                    self._activities.pop(selection, None)
            if selection.superseded.wait(_ENGINE_PAUSE):
                return

    def _fetch_and_load(self, selection: _Selection) -> None:
        name = selection.name or self._catalogue.first
        if self._catalogue.default_reason and not selection.name:
            log.info("%s", self._catalogue.default_reason)
        self.fetch(name)
        check_stop()
        with self.queue_for(name).hold("", lambda position: None, selection.superseded):
            self.load(name)
        if selection.is_remembered:
            last_choice.write(self._settings, name)

    def follow_engine(self, ended: threading.Event) -> None:
        """Keeps `status` and `health` true to a remote engine until `ended`. It needs a thread of its own."""
        catalogue = self._catalogue
        while self._settings.remote and not ended.wait(_ENGINE_PAUSE):
            was_down = catalogue.is_engine_down
            with suppress(EngineError):
                catalogue.refresh()
                if catalogue.is_engine_down:
                    continue
                if catalogue.is_withdrawn(self._current) and not catalogue.is_withdrawn(catalogue.first):
                    self.select(catalogue.first)
                elif was_down:
                    with self._lock:
                        self._error = ""
