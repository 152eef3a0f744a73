"""The bar above the conversation: which model answers, and how its loading is going."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import anyio
import gradio as gr

from backends.local.library.recommended import RECOMMENDED
from messages.errors import PeekError
from messages.units import short_name
from settings.server import ServerSettings
from turns.catalogue import Catalogue
from turns.loaded_models import LoadedModels, ModelStatus
from turns.redaction import redact
from ui.language import translate_message

_POLL_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Header:
    """The Gradio events that keep the bar up to date."""

    settings: ServerSettings
    catalogue: Catalogue
    models: LoadedModels

    async def watch(self, name: str, engine_stamp: str | None) -> AsyncIterator[dict[str, Any]]:
        """Shows the state of the page's model. A page whose model is no longer on offer takes the loaded one."""
        if engine_stamp == self._engine_stamp():
            yield gr.skip()  # the page is up to date
            return
        chosen = ""
        if name.strip():
            with suppress(PeekError):
                chosen = await anyio.to_thread.run_sync(self.models.resolve, name)
        async for update in self._updates(chosen, asked=name):
            yield update

    async def pick(self, name: str) -> AsyncIterator[dict[str, Any]]:
        """Takes the model that the user has picked, and shows how its loading goes."""
        chosen = refusal = ""
        try:
            chosen = await anyio.to_thread.run_sync(self._choose, name)
        except PeekError as error:
            refusal = redact(str(error), self.settings)
        async for update in self._updates(chosen, refusal=refusal, picked="" if refusal else name):
            yield update

    def _choose(self, name: str) -> str:
        """Returns the page's new model, or nothing if that is to be whichever ends up loaded.

        A stranger's pick loads nothing by itself. That waits for a turn, which the limits cover.
        """
        chosen = self.models.resolve(name)
        if not self.settings.is_private:
            return self.catalogue.open(chosen).name
        self.models.select(chosen, remember=True)
        return ""

    async def _updates(
        self, chosen: str, *, refusal: str = "", asked: str = "", picked: str = ""
    ) -> AsyncIterator[dict[str, Any]]:
        """Yields the bar's state until no model is loading. Each has what the page `asked` for or `picked`."""
        request = {"asked": asked, "picked": picked}
        while (status := self.models.status_of(chosen)).loading:
            yield self._state(status, refusal) | request
            await anyio.sleep(_POLL_SECONDS)
        yield self._state(status, refusal) | request

    def _state(self, status: ModelStatus, refusal: str) -> dict[str, Any]:
        """Returns what header.js shows."""
        backend, reason = self.catalogue.opened(status.loaded), self.catalogue.default_reason
        is_default = reason and status.loaded == self.catalogue.first
        return asdict(status) | {
            "name": short_name(status.loaded),
            "runs_on": translate_message(status.runs_on),
            "loading": status.loading
            and asdict(replace(status.loading, label=translate_message(status.loading.label))),
            "error": translate_message(refusal or status.error),
            "why": translate_message(redact(reason, self.settings)) if is_default else "",
            "english_only": status.loaded in RECOMMENDED and RECOMMENDED[status.loaded].english_only,
            "able": asdict(backend.capabilities) if backend else None,
            "offered": self.catalogue.offered,
            "downloading": self.settings.is_private and bool(self.models.downloads.progress),
            "engine": self._engine_stamp(),
        }

    def _engine_stamp(self) -> str:
        """Returns a value that changes whenever what a page shows of the engine may have. Empty without an engine."""
        changes = self.catalogue.engine_changes
        return "" if changes is None else f"{changes} {self.models.status.loaded}"
