"""The models that may be used: the operator's, a remote engine's, and those that this machine's user names."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backends.protocol import Backend
from messages.errors import BadInput, EngineError, ModelError, PeekError, first_line
from settings.server import ServerSettings
from turns import last_choice
from turns.redaction import redact

if TYPE_CHECKING:
    from backends.local.loading.preflight import LocalSettings
    from backends.remote.engine import Engine

Opener = Callable[[str, ServerSettings], Backend]
"""Makes the backend of a local model, without loading its weights."""


# The backends are imported late, as torch and the openai client each take seconds to import.


def local_settings(settings: ServerSettings) -> "LocalSettings":
    from backends.local.loading.preflight import LocalSettings

    return LocalSettings(**{name: getattr(settings, name) for name in LocalSettings.__dataclass_fields__})


def open_local(name: str, settings: ServerSettings) -> Backend:
    from backends.local.backend import LocalBackend

    return LocalBackend(name, local_settings(settings))


def _connect(settings: ServerSettings) -> "Engine":
    from backends.remote.engine import Engine

    return Engine(settings.remote, settings.remote_key, settings.remote_timeout)


class Catalogue:
    """Lists models, and opens them by name. An opened model can plan and count tokens, but has no weights yet."""

    def __init__(self, settings: ServerSettings, opener: Opener = open_local) -> None:
        self._settings, self._opener = settings, opener
        self._engine = _connect(settings) if settings.remote else None
        self._opened: dict[str, Backend] = {}
        self._bases: dict[Path, Any] = {}
        self._described_at: dict[str, int] = {}
        """For each remote model, the engine's count of `changes` when it was opened."""
        self._opening: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._choosing = threading.Lock()
        self._default_name = self.default_reason = ""
        """Why the first model was chosen, if the user named none."""

    @property
    def first(self) -> str:
        """The model to start with: the operator's first, the last choice, the engine's first, or one that suits."""
        if self._settings.model:
            return self._settings.model[0]
        if not self._engine:
            return self._default
        served = list(self._engine.listed) or self._engine.refresh()
        if not served:
            raise EngineError(f"The engine at {self._engine.where} serves no model.")
        return chosen if (chosen := self.last_choice) in served else served[0]

    @property
    def last_choice(self) -> str:
        return last_choice.read(self._settings)

    @property
    def _default(self) -> str:
        with self._choosing:
            if not self._default_name:
                if (name := self.last_choice) and last_choice.is_here(name):
                    reason = "it was chosen last"
                else:
                    name, reason = local_settings(self._settings).default_model()
                self._default_name = name
                self.default_reason = f"Using {name}: {reason}. Name another with --model."
            return self._default_name

    @property
    def offered(self) -> list[str]:
        """The operator's models, the engine's, and those that have been named since."""
        served = self._engine.listed if self._engine else ()
        named = [name for name in list(self._opened) if not self.is_withdrawn(name)]
        return list(dict.fromkeys([*self._settings.model, *served, *named]))

    def check_choice(self, name: str) -> None:
        """Raises unless a visitor may use this model. Only this machine's own user may name a new one."""
        if name in self.offered:
            return
        if self._engine and self.is_withdrawn(name):
            try:
                self._engine.check_serves(name)
            except EngineError as error:
                raise BadInput(redact(str(error), self._settings)) from error
        if not self._settings.is_private and name != self.first:
            raise BadInput("That model is not offered here.")

    # The remote engine

    @property
    def engine_changes(self) -> int | None:
        """How often the engine has gone down, come back or changed its models. None without an engine."""
        return self._engine.changes if self._engine else None

    @property
    def is_engine_down(self) -> bool:
        return bool(self._engine and self._engine.problem)

    def is_on_engine(self, name: str) -> bool:
        return self._engine is not None and name in self._engine.listed

    def is_withdrawn(self, name: str) -> bool:
        """Whether the engine used to serve this model, and no longer does."""
        return self._engine is not None and name in self._engine.withdrawn

    def refresh(self) -> None:
        """Asks the engine what it serves now. If it is down, the last list stands, if there is one."""
        try:
            if self._engine:
                self._engine.refresh()
        except EngineError:
            if not self.offered:
                raise

    # Opening

    def opened(self, name: str) -> Backend | None:
        """Returns a model that has been opened already. It never waits."""
        return self._opened.get(name)

    def open(self, name: str) -> Backend:
        """Returns a model's backend. The first call fetches its configuration and processor."""
        if self._needs_opening(name):
            with self._opening[name]:
                try:
                    if self._needs_opening(name):
                        self._opened[name] = self._open(name)
                except PeekError:
                    raise
                except Exception as error:  # a checkpoint can make its libraries raise anything
                    raise ModelError(f"Loading failed: {first_line(error)}") from error
        return self._opened[name]

    def using(self, repo: str) -> list[str]:
        """Returns the opened models that need a repository's files: its revisions, and their adapters."""
        opened = list(self._opened.items())
        return [name for name, backend in opened if backend.weights and repo in backend.weights.repositories]

    def forget(self, names: Sequence[str]) -> None:
        """Closes models whose files have gone. They must not be loaded."""
        with self._choosing:
            for name in names:
                del self._opened[name]
            if self._default_name in names:
                self._default_name = self.default_reason = ""

    def _needs_opening(self, name: str) -> bool:
        if name not in self._opened:
            return True
        # An engine that has come back may give the same model another context, or other senses.
        if self._engine and name in self._described_at and not (self.is_engine_down or self.is_withdrawn(name)):
            return self._described_at[name] != self._engine.changes
        return False

    def _open(self, name: str) -> Backend:
        """Makes a backend. With an engine, a name is local only if it is a folder, or the engine does not serve it."""
        engine, settings = self._engine, self._settings
        if engine and name not in engine.listed and not os.path.isdir(name):  # noqa: PTH112 (Path raises on long names)
            engine.refresh()
        if engine and name in engine.withdrawn:
            engine.check_serves(name)
        if not engine or name not in engine.listed:
            backend = self._opener(name, settings)
            if backend.weights:
                backend.weights.share(self._bases)
            return backend
        from backends.remote.backend import RemoteBackend

        self._described_at[name] = engine.changes
        return RemoteBackend(name, engine, settings.context, settings.media_tokens)
