"""The Batch tab's calls."""

from dataclasses import asdict, dataclass
from typing import Any

from pydantic import Field

from batch.jobs import BatchJobs, Row, Run
from batch.review import marked
from batch.running import Task
from batch.scoring.metrics import agree
from batch.scoring.report import distinct_names
from batch.scoring.tasks import OWN_PROMPTS
from batch.states import Cell, cells_of
from settings.server import ServerSettings
from turns.request import Caller
from ui.calls.call import Body, Call
from ui.calls.forms import Forms, WithSettings
from ui.language import translate_all, translate_message

_SHOWN_FIELDS = ("text", "json")


class TableBody(Body):
    since: float = 0
    """The `since` of the page's last look at the table."""


class ExpectBody(Body):
    names: list[str]
    """Each file's path within a dropped folder."""


class RowBody(Body):
    row: int = Field(ge=0, lt=2**63)


class FillBody(RowBody):
    name: str = ""
    media: str | None = None
    """The upload, or None if it was refused."""
    refusal: str = ""


class StartBody(WithSettings):
    text: str
    """The prompt."""
    confirmed: bool = False
    """Whether answers may be replaced."""
    row: int | None = None
    """The one row to answer again."""
    others: list[str] = []
    """The models to compare with the one in the settings."""


@dataclass(frozen=True, slots=True)
class BatchCalls:
    """Reads the tab's bodies, and passes them to `BatchJobs`."""

    _settings: ServerSettings
    _forms: Forms
    _batches: BatchJobs

    @property
    def calls(self) -> list[Call[Any]]:
        return [
            Call("batch", TableBody, self.table),
            Call("batch-expect", ExpectBody, lambda owner, body: self._batches.expect(owner, body.names)),
            Call("batch-fill", FillBody, self.fill),
            Call("batch-remove", RowBody, lambda owner, body: self._batches.remove(owner, body.row)),
            Call("batch-start", StartBody, self.start),
            Call("batch-stop", Body, lambda owner, _: self._batches.stop(owner)),
            Call("batch-clear", Body, lambda owner, _: self._batches.clear(owner)),
        ]

    def table(self, owner: str, body: TableBody) -> dict[str, Any]:
        """Returns the job's state, and the rows that have changed since the page last asked."""
        table = self._batches.table(owner, body.since)
        models = [column.model for column in table.last_run.columns]
        return {
            "models": [{"model": model, "name": name} for model, name in distinct_names(models).items()],
            "metric": table.last_run.metric,
            "rows": [_described(row, table.last_run) for row in table.rows],
            "since": max((row.changed for row in table.rows), default=body.since),
            "count": table.count,
            "prompt": table.last_run.prompt,
            "json_schema": table.last_run.json_schema,
            "running": table.running,
            "seconds_left": table.seconds_left,
            "error": translate_message(table.error),
        }

    def fill(self, owner: str, body: FillBody) -> None:
        if body.media:
            self._batches.fill(owner, body.row, body.name, body.media)
        else:
            self._batches.refuse(owner, body.row, body.name, body.refusal or "It was refused.")

    def start(self, owner: str, body: StartBody) -> int:
        """Starts the job and returns 0, or returns how many answers it would replace."""
        others = (self._forms.model(WithSettings(settings={"model": other})) for other in body.others)
        models = dict.fromkeys([self._forms.model(body), *others])
        prompt, reply_settings = body.text if body.text.strip() else OWN_PROMPTS, self._forms.reply_settings(body)
        tasks = [Task.of(model, prompt, self._settings, reply_settings, Caller("batch", owner)) for model in models]
        return self._batches.start(owner, tasks, overwrite=body.confirmed, only=body.row)


def _described(row: Row, run: Run) -> dict[str, Any]:
    """Returns a row as batch_rows.js takes it."""
    cells = cells_of(row, run.columns)
    texts = [cell.record["text"] for cell in cells if cell.state in ("answered", "cut off")]
    return {
        **{"id": row.attachment, "kind": row.kind, "name": row.name, "number": row.number},
        "label": row.label and {"expected": row.label.expected, "prompt": row.label.prompt},
        "approval": row.approval and asdict(row.approval) | {"is_current": bool(row.approval_for(run.prompt))},
        "answers": [_described_cell(cell, run) for cell in cells],
        "disagree": not agree(texts),
    }


def _described_cell(cell: Cell, run: Run) -> dict[str, Any]:
    record, score = cell.record, marked(cell, run).score
    worded = {
        "error": record["error"] and translate_message(record["error"]),
        "notices": translate_all(record["notices"]),
    }
    has_result = (cell.answer and cell.state != "waiting") or (cell.row.label and cell.state == "not uploaded")
    return {
        "state": cell.state,
        "model": cell.answer.model if cell.answer and cell.state != "waiting" else "",
        "result": {name: record[name] for name in _SHOWN_FIELDS} | worded if has_result else None,
        "score": score and score.value,
        "wrong_fields": [name for name, value in score.fields.items() if value < 1] if score else [],
    }
