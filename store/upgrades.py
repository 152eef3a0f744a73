"""The Python half of the migrations, for the database and for archives.

Users' data depends on these, so they work on plain JSON and never change along with the types.
"""

import base64
import json
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

from store.deltas import difference
from store.words import searchable

Json = dict[str, Any]


def add_sql_functions(connection: sqlite3.Connection, folder: Path) -> None:
    """Defines the functions that the scripts in migrations/ call."""
    connection.create_function("file_size", 1, lambda sha256: _size(folder / "files" / sha256))
    connection.create_function("playable_size", 1, lambda sha256: _size(folder / "playable" / f"{sha256}.mp4"))
    connection.create_function("searchable", 1, searchable)
    connection.create_function("typed_parts", 2, _typed_parts)
    connection.create_function("without_reasoning", 1, _without_reasoning)
    connection.create_function("difference", 2, difference)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _typed_parts(parts: str, reply: str | None) -> str:
    return json.dumps(_tagged(json.loads(parts), json.loads(reply) if reply else None))


def _without_reasoning(reply: str | None) -> str | None:
    return reply and json.dumps({name: value for name, value in json.loads(reply).items() if name != "reasoning"})


def _tagged(parts: list[Json], reply: Json | None) -> list[Json]:
    """Tags the parts of database 2. A reply's reasoning becomes its first part, and its empty text is dropped."""
    tagged = [{"type": "text" if "text" in part else "media", **part} for part in parts]
    if reply is None:
        return tagged
    reasoning = {"type": "reasoning", "text": reply.get("reasoning", "")}
    return [part for part in [reasoning, *tagged] if part.get("text") != ""]


def _archive_1_to_2(conversation: Json) -> Json:
    """Tags each message's parts, and turns what each reply was shown into a delta from the one before."""
    base_id, base_text = None, None
    for message in conversation["messages"]:
        parts = [
            {"text": part} if isinstance(part, str) else {"attachment": part["file"], "view": part["view"]}
            for part in message["parts"]
        ]
        reply = message.get("reply")
        message["parts"] = _tagged(parts, reply)
        if reply:
            moved = ("text", "reasoning", "seen", "prompt", "progress")
            message["reply"] = {name: value for name, value in reply.items() if name not in moved}
        if message.get("shown"):
            text = json.dumps(message["shown"]).encode()
            message["shown"] = {"base": base_id, "delta": base64.b64encode(difference(text, base_text)).decode()}
            base_id, base_text = message["id"], text
    return conversation


def _archive_2_to_3(conversation: Json) -> Json:
    """Changes nothing. In version 3 a reply may have probabilities, which an older reader would refuse unclearly."""
    return conversation


ARCHIVE_MIGRATIONS: tuple[Callable[[Json], Json], ...] = (_archive_1_to_2, _archive_2_to_3)
"""The first takes a conversation from version 1 to version 2, and so on."""
