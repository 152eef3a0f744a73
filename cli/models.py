"""`peekchat models`: lists, searches for, downloads, chooses and deletes models, as the page's menu does."""

import json
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import Argument, Option

from cli.flags import with_settings
from media.stopping import reporting_to
from messages.errors import BadInput, EngineError
from messages.events import Progress
from messages.units import byte_size
from settings.server import ServerSettings
from turns import last_choice
from turns.catalogue import Catalogue
from turns.library import Entry, Library
from turns.loaded_models import LoadedModels
from turns.workers import Workers


class Action(StrEnum):
    LIST = "list"
    SEARCH = "search"
    DOWNLOAD = "download"
    USE = "use"
    DELETE = "delete"


@with_settings("Model", "Remote", "data_dir")
def models(
    settings: ServerSettings,
    action: Annotated[Action, Argument(help="`use` downloads a model and makes it the default.")] = Action.LIST,
    name: Annotated[
        str, Argument(help="A listed name, Hub id or folder; or what to search for.", show_default=False)
    ] = "",
    as_json: Annotated[bool, Option("--json", help="Print the list as JSON.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Delete without asking.")] = False,
) -> None:
    """List the models that are here and some good ones; or search for, download, use or delete one."""
    name = name.strip()
    if bool(name) == (action is Action.LIST):
        raise BadInput(
            "`peekchat models list` takes no name." if name else f"Say what to {action}: a Hub id or a folder."
        )
    catalogue = Catalogue(settings)
    loaded = LoadedModels(settings, catalogue, Workers())
    library = Library(settings, catalogue, loaded, is_open=True)
    notes = Console(stderr=True, highlight=False, soft_wrap=True)
    known = library.entry_named(name) if name and action is not Action.SEARCH else None
    name = known.model if known else name
    if known and known.role != "chat" and action is not Action.DELETE:
        raise BadInput(f"{name} is a helper, not a model to chat with. It is downloaded when it is needed.")
    if action is Action.DELETE:
        library.check_deletable(name)
        if not yes:
            typer.confirm(f"Delete {name} from the disk?", abort=True, err=True)
        notes.print(Text(f"Deleted {name}, which took {byte_size(library.delete(name))}."))
    elif action in (Action.DOWNLOAD, Action.USE):
        _download(loaded, name, notes)
        if action is Action.USE:
            last_choice.write(settings, name)
        notes.print(Text(f"{name} is now the default." if action is Action.USE else f"{name} is ready to use."))
    if action is Action.SEARCH:
        entries = library.search(name)
    elif action is Action.LIST or as_json:
        with suppress(EngineError):  # what is on this machine can still be listed
            catalogue.refresh()
        entries = library.entries()
    else:
        return
    if as_json:
        print(json.dumps([_record(entry, catalogue.last_choice) for entry in entries], indent=2, ensure_ascii=False))
    else:
        _print_list(entries, library, catalogue.last_choice)


def _download(loaded: LoadedModels, name: str, notes: Console) -> None:
    with notes.status("") as status:

        def show(progress: Progress) -> None:
            status.update(Text(progress.label))

        with reporting_to(show):
            loaded.fetch(name)


def _record(entry: Entry, chosen: str) -> dict[str, Any]:
    """Returns an entry as `--json` prints it. What is not known is null."""
    return {
        "model": entry.model,
        "downloaded": entry.is_downloaded,
        "chosen": entry.model == chosen,
        "source": entry.source,
        "role": entry.role,
        "purpose": entry.purpose or None,
        "takes": list(entry.takes) or None,
        "gated": entry.is_gated,
        "download_bytes": entry.download_bytes or None,
        "disk_bytes": entry.disk_bytes,
        "fits": entry.fit.fits if entry.fit else None,
        "memory_bytes": entry.fit.needs_bytes if entry.fit else None,
    }


def _state(entry: Entry, chosen: str) -> str:
    if entry.source == "engine":
        state = "on the engine"
    elif entry.source == "folder":
        state = "a folder"
    elif entry.is_downloaded:
        state = f"{byte_size(entry.disk_bytes)}, here"
    else:
        state = f"{byte_size(entry.download_bytes)} to download" if entry.download_bytes else "to download"
    return f"{state}; the default" if entry.model == chosen else state


def _fit(entry: Entry) -> str:
    if not (fit := entry.fit):
        return ""
    if not fit.fits:
        return f"no: needs {byte_size(fit.needs_bytes)}"
    return ("probably" if fit.is_estimate else "yes") + (", slowly" if fit.is_slow else "")


def _about(entry: Entry) -> str:
    takes = f"Takes {', '.join(entry.takes)}." if entry.takes else ""
    access = f"Gated: accept its terms at huggingface.co/{entry.model}, then run `hf auth login`."
    sentences = (entry.purpose, takes, entry.is_gated and not entry.is_ready and access)
    return " ".join(sentence for sentence in sentences if sentence)


def _print_list(entries: Sequence[Entry], library: Library, chosen: str) -> None:
    """Prints each model's name whole on a line of its own, so that it can be copied."""
    console = Console(highlight=False)
    if not entries:
        console.print("The Hub has no model that sees with those words in its name.")
        return
    for entry in sorted(entries, key=lambda entry: (entry.role != "chat", not entry.is_ready)):
        console.print(Text(entry.model, "bold"), soft_wrap=True)
        facts = "; ".join(filter(None, [_state(entry, chosen), _fit(entry) and f"fits this machine: {_fit(entry)}"]))
        lines = Table(show_header=False, box=None, padding=(0, 0, 0, 2))
        for line in filter(None, (facts, _about(entry))):
            lines.add_row(Text(line))
        console.print(lines)
    folder, free = library.disk()
    console.print(Text(f"\nDownloads go to {folder}, where {byte_size(free)} is free."), soft_wrap=True)
    console.print("`peekchat models use NAME` downloads one and makes it the default. See `peekchat models --help`.")
