"""Uploaded files, stored once under their hash, and what is derived from them."""

import json
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from media.sound import Sound
from messages.errors import NotFound, PeekError
from messages.parts import Attachment, Speech
from store.database import Database

_MEASUREMENTS = ("kind", "format", "width", "height", "duration", "pages", "has_sound")


class Attachments:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self._folder = database, folder.absolute()
        for name in ("files", "playable", "incoming"):
            (self._folder / name).mkdir(exist_ok=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A path on the store's disk, so that keeping the file is one rename. It is removed unless it is kept."""
        try:
            with tempfile.TemporaryDirectory(dir=self._folder / "incoming") as folder:
                yield Path(folder) / "file"
        except OSError as error:
            raise PeekError(f"The file cannot be stored: {error.strerror}.") from error

    def add(self, owner: str, file: Attachment) -> Attachment:
        """Moves a scratch file into the store."""
        stored = replace(file, id=secrets.token_hex(12), path=self._folder / "files" / file.sha256)
        if not stored.path.exists():
            file.path.replace(stored.path)
        measurements = json.dumps({name: getattr(file, name) for name in _MEASUREMENTS})
        self._database.run(
            "add_attachment", id=stored.id, owner=owner, sha256=file.sha256, name=file.name, measurements=measurements
        )
        return stored

    def get(self, owner: str, id: str) -> Attachment:
        for row in self._database.run("attachment", id=id, owner=owner):
            path = self._folder / "files" / row["sha256"]
            return Attachment(row["sha256"], row["name"], path, id=id, **json.loads(row["measurements"]))
        raise NotFound("That file is not here. Attach it again.")

    def playable_path(self, file: Attachment) -> Path:
        return self._folder / "playable" / f"{file.sha256}.mp4"

    def transcript(self, sound: Sound, model: str) -> tuple[Speech, ...] | None:
        rows = self._database.run(
            "transcript", sha256=sound.file.sha256, model=model, start=sound.start, stop=sound.end
        )
        return tuple(Speech(**line) for line in json.loads(rows[0]["speech"])) if rows else None

    def keep_transcript(self, sound: Sound, model: str, speech: tuple[Speech, ...]) -> None:
        lines = json.dumps([asdict(line) for line in speech])
        self._database.run(
            "add_transcript", sha256=sound.file.sha256, model=model, start=sound.start, stop=sound.end, speech=lines
        )
