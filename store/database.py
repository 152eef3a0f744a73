"""The SQLite connection, its numbered migrations and its named queries."""

import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from messages.errors import BadInput, PeekError

_HERE = Path(__file__).parent
_MIGRATIONS = sorted((_HERE / "migrations").glob("*.sql"))
_QUERIES = dict(re.findall(r"-- name: (\w+)\n([^;]+);", (_HERE / "queries.sql").read_text(encoding="utf-8")))


class Database:
    """One connection, shared by all threads in turn."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.RLock()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._connection = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
            self._connection.row_factory = sqlite3.Row
            self._migrate(path)
        except (OSError, sqlite3.Error) as error:
            raise BadInput(f"{path} cannot be opened ({error}). Choose another --data-dir.") from error

    def _migrate(self, path: Path) -> None:
        [version] = self._connection.execute("PRAGMA user_version").fetchone()
        if version > len(_MIGRATIONS):
            raise BadInput(f"{path} was written by a newer peekchat. Upgrade, or choose another --data-dir.")
        self._connection.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;")
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            body = script.read_text(encoding="utf-8")
            self._connection.executescript(f"BEGIN; {body}\nPRAGMA user_version = {number}; COMMIT;")

    def run(self, query: str, **values: object) -> list[sqlite3.Row]:
        with self._lock, _explained():
            return self._connection.execute(_QUERIES[query], {"now": time.time(), **values}).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, _explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise PeekError(f"The conversation store cannot be used: {error}.") from error
