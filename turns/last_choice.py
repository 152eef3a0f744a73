"""The model that this machine's user chose last. It is one line of text in the data folder."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from settings.server import ServerSettings

log = logging.getLogger(__name__)


def is_folder(name: str) -> bool:
    return os.path.isdir(os.path.expanduser(name))  # noqa: PTH111, PTH112 (Path raises on long names)


def is_here(name: str) -> bool:
    """Whether a model's folder is still there, or its weights are still downloaded."""
    from backends.local.library.stored import list_stored

    return is_folder(name) or any(one.name == name and one.is_whole for one in list_stored([name]))


def _file(settings: ServerSettings) -> Path:
    return settings.data_folder / "model.txt"


def read(settings: ServerSettings) -> str:
    """Returns the model's name, or nothing if none has been chosen."""
    with suppress(OSError, ValueError):
        return _file(settings).read_text(encoding="utf-8").strip()
    return ""


def write(settings: ServerSettings, name: str) -> None:
    """Remembers a model. A folder is stored whole, as the next start may be from elsewhere."""
    lasting = Path(name).expanduser().absolute() if is_folder(name) else name
    try:
        _file(settings).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _file(settings).write_text(f"{lasting}\n", encoding="utf-8")
    except OSError as error:
        log.warning("The choice of model cannot be saved in %s: %s.", _file(settings), error.strerror)
