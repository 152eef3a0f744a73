"""The calls of the dialog that transcribes or summarises all of a file."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from batch.whole.jobs import Run, WholeFileJobs
from batch.whole.running import suffixes
from batch.whole.work import Job, Order, Reading
from chat.uploads import Uploads
from settings.server import ServerSettings
from turns.redaction import redact
from turns.request import Caller
from ui.calls.call import Body, Call
from ui.calls.forms import Forms, WithSettings
from ui.language import translate_message


class JobBody(Body):
    media: str
    job: Job = "transcript"


class StartBody(JobBody, WithSettings):
    pages: str = Field("", max_length=1000)
    reading: Reading = "auto"
    overwrite: bool = False


@dataclass(frozen=True, slots=True)
class WholeFileCalls:
    """Reads the dialog's bodies, and passes them to `WholeFileJobs`."""

    _settings: ServerSettings
    _forms: Forms
    _uploads: Uploads
    _jobs: WholeFileJobs

    @property
    def calls(self) -> list[Call[Any]]:
        return [
            Call("whole-file", JobBody, self.status),
            Call("whole-file-start", StartBody, self.start),
            Call("whole-file-stop", Body, lambda owner, _: self._jobs.stop(owner)),
        ]

    def status(self, owner: str, body: JobBody) -> dict[str, Any]:
        """Returns the owner's latest run of a job on a file, and whichever other job of theirs is running."""
        running, run = self._jobs.running(owner), self._jobs.latest(owner, body.media, body.job)
        other = running.order if running and running is not run else None
        return {
            "run": self._described(owner, run) if run else None,
            "other": {"file": other.file.public, "job": other.job} if other else None,
        }

    def start(self, owner: str, body: StartBody) -> None:
        file, caller = self._uploads.get(owner, body.media), Caller("batch", owner)
        reply, model = self._forms.reply_settings(body), self._forms.model(body)
        self._jobs.start(Order(body.job, file, caller, reply, model, body.pages, body.reading, body.overwrite))

    def _described(self, owner: str, run: Run) -> dict[str, Any]:
        """Returns a run as whole_file.js takes it."""

        def worded(text: str) -> str:
            return translate_message(redact(text, self._settings, owner))

        is_running = run.is_running  # read first, so that a run that has ended is sent with its result
        stage, result = run.stage, run.result
        problems = [run.error, *(result.problems if result else ())]
        return {
            "running": is_running,
            "pages": run.order.pages,
            "reading": run.order.reading,
            "label": worded(stage.label if is_running else stage.count),
            "fraction": stage.done / stage.total if stage.total else None,
            "remarks": list(map(worded, run.remarks)),
            "problems": [worded(problem) for problem in problems if problem],
            "texts": {suffix: result.texts[suffix] for suffix in suffixes(run.order)} if result else None,
        }
