"""The calls of the model menu."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from turns.library import Entry, Library
from ui.calls.call import Body, Call
from ui.rendering import render


class MenuBody(Body):
    current: str = ""
    """The model that the page's next message goes to."""
    search: str = Field("", max_length=1000)


class ModelBody(Body):
    model: str = Field(min_length=1, max_length=1000)


def _section(entry: Entry) -> str:
    if entry.role != "chat":
        return "helpers"
    return "recommended" if entry.purpose and not entry.is_ready else "here"


@dataclass(frozen=True, slots=True)
class ModelCalls:
    _library: Library

    @property
    def calls(self) -> list[Call[Any]]:
        return [
            Call("models", MenuBody, self.menu),
            Call("model-download", ModelBody, lambda owner, body: self._library.download(body.model)),
            Call("model-cancel", ModelBody, lambda owner, body: self._library.cancel(body.model)),
            Call("model-delete", ModelBody, lambda owner, body: self._library.delete(body.model)),
        ]

    def menu(self, owner: str, body: MenuBody) -> dict[str, Any]:
        """Returns the rows of the menu, or those of a search, and the line about the disk."""
        library = self._library
        every = library.entries()
        if body.search.strip():
            listed = [("found", entry) for entry in library.search(body.search)]
        else:
            ranked = sorted(every, key=lambda entry: (entry.model != body.current, not entry.is_loaded))
            listed = [(_section(entry), entry) for entry in ranked]
        rows = [
            {"model": entry.model, "section": section, "html": render("model_row", entry=entry, current=body.current)}
            for section, entry in listed
        ]
        disk = ""
        if library.is_open:
            folder, free = library.disk()
            disk = render("model_disk", folder=folder, free=free, used=sum(entry.disk_bytes for entry in every))
        downloads = {entry.model: entry.progress.fraction or 0 for entry in every if entry.progress}
        failed = [entry.model for entry in every if entry.failure]
        usable = [entry for entry in every if entry.is_ready and entry.role == "chat"]
        ready = [entry.model for entry in sorted(usable, key=lambda entry: not entry.is_loaded)]
        return {"rows": rows, "disk": disk, "downloads": downloads, "ready": ready, "failed": failed}
