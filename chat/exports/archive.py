"""The archive: a zip of manifest.json, conversations/N.json, files/SHA256 and any presets.json."""

import json
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from pydantic import BaseModel, TypeAdapter, ValidationError

from chat.exports.omissions import Omissions, missing_note, without_files
from media.names import tidy_name
from media.probe import probe
from media.stopping import report_progress
from messages.errors import BadInput, NotFound, first_line
from messages.parts import Attachment
from messages.units import byte_size
from prompts import presets
from settings.reading import read_reply_settings
from settings.reply import ReplySettings
from settings.server import ServerSettings
from store.conversations import Conversations
from store.imports import Imports
from store.presets import PresetRows
from store.quotas import Quotas
from store.records import ConversationRecord, FileRecord, record_of
from store.upgrades import ARCHIVE_MIGRATIONS

VERSION = len(ARCHIVE_MIGRATIONS) + 1
_MAX_JSON_BYTES = 64_000_000
_MAX_ENTRIES = 200_000
_SMALLER_ARCHIVE = "Export fewer conversations at a time, or raise --max-archive-mb."
_PRESETS = TypeAdapter(list[tuple[str, str, str]])


class _Manifest(BaseModel):
    format: str
    version: int
    conversations: int = 0
    left_out: list[str] = []


@dataclass(frozen=True, slots=True)
class Imported:
    """The ids of the conversations that an import added, and how many it passed over."""

    added: list[str]
    already_here: int
    with_other_system: int = 0
    """How many of those added have a system prompt of their own, which the server's locked one overrules."""


@dataclass(frozen=True, slots=True)
class Archives:
    """Writes an owner's conversations to an archive with all their branches and files, and reads one back."""

    settings: ServerSettings
    store: Conversations
    imports: Imports
    presets: PresetRows
    quotas: Quotas

    def write(
        self,
        owner: str,
        ids: Sequence[str],
        out: IO[bytes],
        omissions: Omissions | None = None,
        *,
        with_presets: bool = False,
    ) -> None:
        """Writes these conversations. One that is deleted in the meantime is passed over."""
        count, written_files, omissions = 0, set[str](), omissions or Omissions()
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for done, id in enumerate(ids):
                report_progress("Exporting", done / len(ids))
                with suppress(NotFound):
                    record = self._write_files(archive, owner, id, written_files, omissions)
                    archive.writestr(f"conversations/{count}.json", record.model_dump_json())
                    count += 1
            manifest = _Manifest(format="peekchat", version=VERSION, conversations=count, left_out=omissions.lines)
            archive.writestr("manifest.json", manifest.model_dump_json())
            if with_presets:
                own = [(preset.name, preset.prompt, preset.json_schema) for preset in self.presets.of(owner)]
                archive.writestr("presets.json", _PRESETS.dump_json(own))

    def _write_files(
        self, archive: zipfile.ZipFile, owner: str, id: str, written: set[str], omissions: Omissions
    ) -> ConversationRecord:
        """Writes those of a conversation's files that are not `written` yet, and returns its record."""
        conversation = self.store.get(owner, id)
        nodes = self.store.tree(conversation)
        missing = []
        for file in (part.attachment for node in nodes for part in node.files):
            try:
                if file.sha256 not in written:
                    archive.write(file.path, f"files/{file.sha256}", zipfile.ZIP_STORED)
                    written.add(file.sha256)
            except FileNotFoundError:
                missing.append(file)
        try:
            record = record_of(conversation, without_files(nodes, missing), self.store)
        finally:
            self.store.get(owner, id)  # raises if it was deleted while it was being read
        for file in missing:
            omissions.add(conversation, missing_note(file))
        return record

    @contextmanager
    def receiving(self, owner: str) -> Iterator[Callable[[int], None]]:
        """Holds room for an archive's upload. The function that it gives takes the size so far, and may raise."""
        max_mb = self.settings.max_archive_mb
        with self.quotas.receiving(owner) as hold:

            def check(size: int) -> None:
                if size > max_mb * 1e6:
                    raise BadInput(f"The archive is over {max_mb:g} MB. {_SMALLER_ARCHIVE}")
                hold(size)

            yield check

    def read(self, owner: str, path: Path) -> Imported:
        """Adds an archive's conversations and presets to an owner's, all or none. `path` is in a scratch folder."""
        with _explained(), zipfile.ZipFile(path) as archive:
            self._check_size(archive)
            manifest = _manifest(archive)
            listed = _json(archive, "presets.json") if "presets.json" in archive.namelist() else b"[]"
            own_presets = [presets.checked(*preset) for preset in _PRESETS.validate_json(listed)]
            new, files = self._check_contents(archive, manifest, owner, path.parent)
            added, systems, expires = [], [], self.quotas.expiry(owner)
            with self.imports.staging(owner, expires) as staging:
                for done, number in enumerate(new):
                    report_progress("Importing", done / len(new))
                    record = _conversation(archive, number, manifest.version)
                    named = {
                        id: replace(files[file.sha256], name=tidy_name(file.name)) for id, file in record.files.items()
                    }
                    added.append(staging.add(record, named))
                    systems.append(str(record.settings.get("system") or ""))
                self.presets.add_missing(owner, own_presets, expires)
        overruled = [system for system in systems if system and not self.settings.allows_system(system)]
        return Imported(added, manifest.conversations - len(added), len(overruled))

    def _check_size(self, archive: zipfile.ZipFile) -> None:
        entries, max_bytes = archive.infolist(), self.settings.max_archive_mb * 1e6
        if sum(entry.file_size for entry in entries) > max_bytes or len(entries) > _MAX_ENTRIES:
            raise BadInput(
                f"The archive unpacks to more than {byte_size(max_bytes)}, or to too many files. {_SMALLER_ARCHIVE}"
            )

    def _check_contents(
        self, archive: zipfile.ZipFile, manifest: _Manifest, owner: str, folder: Path
    ) -> tuple[list[int], dict[str, Attachment]]:
        """Returns the numbers of the conversations that the owner lacks, and their files, unpacked, by hash."""
        new, files, size = [], dict[str, Attachment](), 0
        for number in range(manifest.conversations):
            report_progress("Checking the archive", number / manifest.conversations)
            record = _conversation(archive, number, manifest.version)
            if self.imports.is_present(owner, record):
                continue
            new.append(number)
            # A file that several conversations hold counts towards the owner's storage for each.
            names = [f"conversations/{number}.json", *(f"files/{file.sha256}" for file in record.files.values())]
            size += sum(archive.getinfo(name).file_size for name in names)
            self.quotas.check(owner, size)
            for file in record.files.values():
                if file.sha256 not in files:
                    files[file.sha256] = self._unpack(archive, file, folder)
        return new, files

    def _unpack(self, archive: zipfile.ZipFile, listed: FileRecord, folder: Path) -> Attachment:
        path, name = folder / listed.sha256, tidy_name(listed.name)
        with archive.open(f"files/{listed.sha256}") as entry, path.open("wb") as out:
            shutil.copyfileobj(entry, out)
        file = probe(path, self.settings.limits, name)
        if file.sha256 != listed.sha256:
            raise BadInput(f"{name} in the archive is damaged.")
        return file


def _json(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > _MAX_JSON_BYTES:
        raise BadInput(f"{name} in the archive is over {byte_size(_MAX_JSON_BYTES)}.")
    with archive.open(name) as entry:
        return entry.read(_MAX_JSON_BYTES)


def _manifest(archive: zipfile.ZipFile) -> _Manifest:
    found = json.loads(_json(archive, "manifest.json")) if "manifest.json" in archive.namelist() else None
    if not isinstance(found, dict) or found.get("format") != "peekchat":
        raise BadInput("That is not a peekchat archive. Make one with Export, as Archive.")
    if found.get("version") not in range(1, VERSION + 1):
        raise BadInput("That archive was made by a newer peekchat. Upgrade, and import it again.")
    return _Manifest.model_validate(found)


def _conversation(archive: zipfile.ZipFile, number: int, version: int) -> ConversationRecord:
    """Reads one conversation, brings it up to today's version, and checks it."""
    text = _json(archive, f"conversations/{number}.json")
    for migration in ARCHIVE_MIGRATIONS[version - 1 :]:
        text = json.dumps(migration(json.loads(text))).encode()
    record = ConversationRecord.model_validate_json(text)
    known = {name: value for name, value in record.settings.items() if name in ReplySettings.model_fields}
    read_reply_settings(ReplySettings(), known)
    record.settings = known | {"model": str(record.settings.get("model") or "")}
    return record


@contextmanager
def _explained() -> Iterator[None]:
    """Turns whatever a damaged archive raises into an error for the user."""
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        complaint = problem["msg"].removeprefix("Value error, ")
        where = ".".join(map(str, problem["loc"]))[:80]
        raise BadInput(f"The archive is damaged: {complaint}{f' at {where}' if where else ''}.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        KeyError,
        ValueError,
        TypeError,
        AttributeError,
    ) as error:
        raise BadInput(f"That is not a whole peekchat archive: {first_line(error)}.") from error
