"""The Batch tab's calls that judge its answers, and take them out."""

from dataclasses import asdict, dataclass
from typing import Any

from batch.review import BatchReview
from batch.scoring.metrics import Metric
from chat.service import Chat
from chat.turn_settings import TurnSettings
from settings.reply import ReplySettings
from ui.calls.batch import RowBody
from ui.calls.call import Body, Call
from ui.calls.forms import Forms, WithSettings
from ui.calls.opened import Opened, Opener
from ui.language import translate_all


class LabelsBody(WithSettings):
    media: str
    """The upload."""


class MetricBody(Body):
    metric: Metric


class AnswerBody(RowBody):
    model: str = ""


class ApproveBody(AnswerBody):
    text: str | None = None
    """A correction."""


@dataclass(frozen=True, slots=True)
class ReviewCalls:
    """Reads the tab's bodies, and passes them to `BatchReview`."""

    _forms: Forms
    _opener: Opener
    _chat: Chat
    _review: BatchReview

    @property
    def calls(self) -> list[Call[Any]]:
        review = self._review
        return [
            Call("batch-labels", LabelsBody, self.label),
            Call("batch-unlabel", Body, lambda owner, _: review.unlabel(owner)),
            Call("batch-metric", MetricBody, lambda owner, body: review.set_metric(owner, body.metric)),
            Call("batch-report", Body, self.report),
            Call(
                "batch-approve", ApproveBody, lambda owner, body: review.approve(owner, body.row, body.model, body.text)
            ),
            Call("batch-take-back", RowBody, lambda owner, body: review.take_back(owner, body.row)),
            Call("batch-open", AnswerBody, self.open),
            Call("batch-csv", Body, lambda owner, _: review.download(owner, as_csv=True)),
            Call("batch-jsonl", Body, lambda owner, _: review.download(owner, as_csv=False)),
        ]

    def label(self, owner: str, body: LabelsBody) -> None:
        self._review.label(owner, body.media, self._forms.reply_settings(body).json_schema)

    def report(self, owner: str, _: Body) -> dict[str, Any]:
        """Returns each model's score and speed, and a sentence on each comparison."""
        report = self._review.report(owner)
        models = [asdict(model) | {"name": report.names[model.model]} for model in report.models]
        return {"models": models, "verdicts": translate_all(map(report.verdict, report.comparisons))}

    def open(self, owner: str, body: AnswerBody) -> Opened:
        """Makes a new conversation of a row's question and one model's answer."""
        question, reply = self._review.exchange(owner, body.row, body.model)
        turn_settings = TurnSettings(owner, None, reply.model, ReplySettings.model_validate(dict(reply.settings or ())))
        id = self._chat.start_from(turn_settings, question, reply)
        return self._opener.opened(owner, id) | self._opener.drafts(owner, id)
