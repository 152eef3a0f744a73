"""The files on each owner's Batch tab, and their answers."""

import json
from dataclasses import dataclass
from typing import Any

from store.attachments import Attachments
from store.database import Database


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    attachment: str | None
    name: str
    record: dict[str, Any] | None
    changed: float
    kind: str | None


class BatchRows:
    def __init__(self, database: Database, attachments: Attachments) -> None:
        self._database, self._attachments = database, attachments

    def question(self, owner: str) -> tuple[str, str]:
        """The last run's prompt and JSON schema."""
        rows = self._database.run("batch", owner=owner)
        return (rows[0]["prompt"], rows[0]["json_schema"]) if rows else ("", "")

    def rows(self, owner: str, since: float = 0) -> list[Row]:
        found = self._database.run("batch_rows", owner=owner, since=since)
        return [Row(**dict(row) | {"record": json.loads(row["record"] or "null")}) for row in found]

    def counts(self, owner: str) -> tuple[int, int]:
        """Rows, and those with a result."""
        [row] = self._database.run("count_batch_rows", owner=owner)
        return row["count"], row["done"]

    def add(
        self, owner: str, attachment: str | None, name: str, expires: float | None, record: dict[str, Any] | None = None
    ) -> None:
        self._database.run(
            "add_batch_row", owner=owner, attachment=attachment, name=name, expires=expires, record=_text(record)
        )

    def begin(self, owner: str, prompt: str, json_schema: str, due: list[Row]) -> None:
        with self._database.transaction():
            self._database.run("set_batch", owner=owner, prompt=prompt, json_schema=json_schema)
            for row in due:
                self.answer(row, None)

    def answer(self, row: Row, record: dict[str, Any] | None) -> None:
        self._database.run("set_batch_record", number=row.number, record=_text(record))

    def clear(self, owner: str) -> None:
        with self._database.transaction():
            files = [row["attachment"] for row in self._database.run("clear_batch", owner=owner)]
            self._database.run("forget_batch", owner=owner)
        self._attachments.release(filter(None, files))

    def expired(self) -> list[str]:
        return [row["owner"] for row in self._database.run("expired_batches")]


def _text(record: dict[str, Any] | None) -> str | None:
    return None if record is None else json.dumps(record)
