"""Lists the models that a user can choose from, and downloads and deletes them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from backends.local.library.recommended import RECOMMENDED, Input
from messages.errors import BadInput, ModelError, NotFound
from messages.events import Progress
from messages.units import short_name
from settings.server import ServerSettings
from turns.catalogue import Catalogue, local_settings
from turns.last_choice import is_folder
from turns.loaded_models import LoadedModels

if TYPE_CHECKING:
    from backends.local.library.fit import Fit
    from backends.local.library.stored import Role

Source = Literal["hub", "folder", "engine", "operator"]
"""Where a model comes from. A visitor is told only that the operator offers it."""

_HELPER_PURPOSES = {
    "speech": "Writes down speech. It is downloaded again when it is needed.",
    "search": "Finds the pages and moments that a question is about. It is downloaded again when it is needed.",
}
_PATH = re.compile(r"[/\\~]|\.\.?(?:[/\\]|$)|[A-Za-z]:[/\\]")
_HUB_ID = re.compile(r"(?:https?://(?:huggingface|hf)\.co/)?(\w[\w.-]*/\w[\w.-]*(?:@[\w./-]+)?)/?")


@dataclass(frozen=True, slots=True)
class Entry:
    """One model, and all that is known of it without opening it."""

    model: str
    source: Source = "hub"
    role: "Role" = "chat"
    purpose: str = ""
    takes: tuple[Input, ...] = ()
    is_gated: bool = False
    is_downloaded: bool = False
    is_loaded: bool = False
    parameters: float = 0
    """In billions, or 0 if that is not known. So for the sizes."""
    download_bytes: int = 0
    disk_bytes: int = 0
    """What Delete would free. A folder is the user's own, and is never deleted."""
    fit: "Fit | None" = None
    progress: Progress | None = None
    failure: str = ""

    @property
    def is_ready(self) -> bool:
        """Whether it can be used with no download."""
        return self.is_downloaded or self.is_loaded or self.source in ("engine", "operator")


def _described(name: str) -> Entry:
    """Returns what the list of recommended models says of one, if anything."""
    if not (known := RECOMMENDED.get(name)):
        return Entry(name)
    entry = Entry(name, purpose=known.purpose, takes=known.takes, is_gated=known.gated)
    return replace(entry, parameters=known.parameters, download_bytes=round(known.download_gb * 1e9))


class Library:
    """With `is_open`, the user may add and delete models. Otherwise there are only those that the operator offers."""

    def __init__(self, settings: ServerSettings, catalogue: Catalogue, models: LoadedModels, *, is_open: bool) -> None:
        self._settings, self._catalogue, self._models = settings, catalogue, models
        self.is_open = is_open

    def entries(self) -> list[Entry]:
        """Returns those on offer, on the disk, being downloaded and recommended. It needs no network."""
        offered = self._catalogue.offered
        if not self.is_open:
            loaded = self._models.loaded
            entries = (replace(_described(name), source="operator", is_loaded=name in loaded) for name in offered)
            return [replace(entry, is_gated=False, download_bytes=0) for entry in entries]
        downloads = self._models.downloads
        chosen = filter(is_folder, [self._catalogue.last_choice])
        names = [*RECOMMENDED, *offered, *chosen, *downloads.progress, *downloads.failures]
        return self._completed(map(_described, dict.fromkeys(names)), with_stored=True)

    def entry_named(self, name: str) -> Entry | None:
        """Returns the one listed model that a name means: its whole name, or the short one that the page shows."""
        entries = [] if is_folder(name) else self.entries()
        found = [entry for entry in entries if name in (entry.model, short_name(entry.model))]
        if len(found) > 1:
            raise BadInput(f"{name} could be {' or '.join(entry.model for entry in found)}. Give the whole name.")
        return found[0] if found else None

    def search(self, text: str) -> list[Entry]:
        """Returns the folder or the Hub id that a text is, or else what the Hub finds for it. No path is sent there."""
        from backends.local.library.search import search

        self._check_open()
        text = text.strip().strip("\"'")
        if is_folder(text):
            return self._completed([Entry(text)])
        if _PATH.match(text):
            raise NotFound(f"There is no folder {text}.")
        exact = named[1] if (named := _HUB_ID.fullmatch(text)) else ""
        try:
            found = search((exact or text).partition("@")[0])
        except ModelError:
            if not exact:
                raise
            found = ()  # its download will say what is wrong
        entries = {exact: _described(exact)} if exact else {}
        for one in found:
            facts = Entry(one.name, is_gated=one.is_gated, parameters=one.parameters, download_bytes=one.download_bytes)
            entries[one.name] = _described(one.name) if one.name in RECOMMENDED else facts
        return self._completed(entries.values())

    def disk(self) -> tuple[str, int]:
        """Returns the folder that downloads go to, and the bytes that are free there."""
        from backends.local.library import stored

        self._check_open()
        return str(stored.folder()), stored.free_bytes()

    def download(self, name: str) -> None:
        """Begins a download, which `entries` then shows."""
        self._check_open()
        self._models.downloads.start(name)

    def cancel(self, name: str) -> None:
        self._check_open()
        self._models.downloads.cancel(name)

    def check_deletable(self, name: str) -> int:
        """Raises unless a model can be deleted now. Returns the bytes that it takes."""
        from backends.local.library import stored

        self._check_open()
        repo = name.partition("@")[0]
        found = next((one for one in stored.list_stored(self._known) if one.name.partition("@")[0] == repo), None)
        if found is None:
            raise NotFound(f"{name} is not among the downloaded models. A folder of your own is never deleted.")
        if any(other.partition("@")[0] == repo for other in self._models.downloads.progress):
            raise BadInput(f"{name} is being downloaded. Cancel that first.")
        return found.disk_bytes

    def delete(self, name: str) -> int:
        """Deletes a downloaded model, after unloading it. Returns the bytes that it took."""
        from backends.local.library import stored

        size, repo = self.check_deletable(name), name.partition("@")[0]
        with self._models.without(repo):
            stored.delete(repo)
        return size

    @property
    def _known(self) -> list[str]:
        return [*RECOMMENDED, *self._catalogue.offered, *self._models.downloads.failures]

    def _check_open(self) -> None:
        if not self.is_open:
            raise BadInput("Only whoever runs this server can add or delete models.")

    def _completed(self, entries: Iterable[Entry], *, with_stored: bool = False) -> list[Entry]:
        """Adds to entries what this machine knows of them. With `with_stored`, the disk's other models follow."""
        from backends.local.library import stored

        # Read first, so that a download that ends meanwhile is never shown as neither under way nor done.
        progress, failures = self._models.downloads.progress, self._models.downloads.failures
        on_disk = {one.name: one for one in stored.list_stored(self._known)}
        named = {entry.model: entry for entry in entries}
        if with_stored:
            named |= {name: Entry(name) for name in on_disk if name not in named}
        loaded, fit_of = self._models.loaded, self._fitting()
        completed = []
        for name, entry in named.items():
            if self._catalogue.is_on_engine(name):
                entry = Entry(name, "engine", purpose=entry.purpose)
            elif is_folder(name):
                entry = Entry(name, "folder", is_downloaded=True)
            elif here := on_disk.get(name):
                entry = replace(entry, purpose=_HELPER_PURPOSES.get(here.role, entry.purpose), role=here.role)
                entry = replace(entry, is_downloaded=here.is_whole, disk_bytes=here.disk_bytes)
                entry = replace(entry, parameters=entry.parameters or here.parameters)
            fit = fit_of(name, entry.parameters) if entry.source == "hub" and entry.role == "chat" else None
            failure = "" if entry.is_ready else failures.get(name, "")
            completed.append(
                replace(entry, is_loaded=name in loaded, fit=fit, progress=progress.get(name), failure=failure)
            )
        return completed

    def _fitting(self) -> Callable[[str, float], "Fit | None"]:
        """Returns what tells how a model fits. That needs torch, which a front end for an engine does not load."""
        if self._settings.remote:
            return lambda name, parameters: None
        from backends.local.library.fit import Fitting

        return Fitting(local_settings(self._settings)).of
