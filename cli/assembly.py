"""Builds the objects that the commands run on, and hands each only what it uses."""

from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial

from batch.jobs import BatchJobs
from batch.review import BatchReview
from batch.running import BatchRunner
from batch.whole.jobs import WholeFileJobs
from batch.whole.running import WholeFileRunner
from chat.branches import Branches
from chat.demo import read_demo
from chat.dictation import Dictation
from chat.drafts import Drafts
from chat.exports.archive import Archives
from chat.history import History
from chat.janitor import Chore, Janitor
from chat.linked_files import LinkedFiles
from chat.live import Live
from chat.playback import Playback
from chat.presets import Presets
from chat.preview import Previews
from chat.publishing import Publishing
from chat.questions import Questions
from chat.ratings import Ratings
from chat.replies import RunningReplies
from chat.service import Chat
from chat.uploads import Uploads
from settings.server import ServerSettings
from store.attachments import Attachments
from store.batches import BatchRows
from store.conversations import Conversations
from store.database import Database
from store.drafts import DraftRows
from store.history import HistoryRows
from store.imports import Imports
from store.indexes import Charge, Indexes
from store.links import Links
from store.presets import PresetRows
from store.quotas import Quotas
from store.ratings import RatingRows
from turns.admission import Admission
from turns.catalogue import Catalogue
from turns.choosing.chooser import Chooser
from turns.choosing.indexing import Indexing
from turns.indexing.files import FileIndexes
from turns.indexing.looks import LookIndex
from turns.indexing.speech import SpeechIndex
from turns.indexing.texts import TextIndex
from turns.library import Library
from turns.loaded_models import LoadedModels
from turns.metrics import Metrics
from turns.pipeline import Pipeline
from turns.presence import Presence
from turns.runner import TurnRunner
from turns.transcripts import Transcripts
from turns.warming import Warming
from turns.workers import Workers

_UNSENT_SECONDS_PRIVATE, _UNSENT_SECONDS_HOSTED = 7 * 24 * 3600, 3600
"""How long an upload stays that is in no draft, conversation or batch."""


@dataclass(frozen=True, slots=True)
class TurnServices:
    """What it takes to run turns. `ask`, `batch` and `draw` need no more."""

    catalogue: Catalogue
    workers: Workers
    models: LoadedModels
    transcripts: Transcripts
    indexes: Indexes
    files: FileIndexes
    pipeline: Pipeline
    metrics: Metrics
    runner: TurnRunner
    whole_file: WholeFileRunner


def turn_services(
    settings: ServerSettings,
    catalogue: Catalogue | None = None,
    attachments: Attachments | None = None,
    charge: Charge | None = None,
) -> TurnServices:
    """Builds them. Transcripts are stored with `attachments`, or else only kept in memory.

    `charge` counts the indexes of stored files towards their owners' quotas.
    """
    catalogue = catalogue or Catalogue(settings)
    workers = Workers()
    models = LoadedModels(settings, catalogue, workers)
    transcripts = Transcripts(settings, workers, attachments)
    indexes = Indexes(settings.data_folder, charge)
    speech = SpeechIndex(indexes, workers, transcripts)
    texts = TextIndex(indexes, workers)
    files = FileIndexes(texts, LookIndex(settings, indexes, workers, texts, lambda: models.is_cpu_busy), speech)
    pipeline = Pipeline(
        catalogue, models, transcripts, workers, Chooser(files, transcripts), Indexing(files, transcripts)
    )
    metrics = Metrics(catalogue, models)
    runner = TurnRunner(settings, Admission(settings, models, metrics), pipeline, metrics)
    whole_file = WholeFileRunner(settings, catalogue, BatchRunner(runner, models), indexes, transcripts, speech)
    return TurnServices(catalogue, workers, models, transcripts, indexes, files, pipeline, metrics, runner, whole_file)


class Services:
    """Everything that `serve` runs on. Only `serve` holds it; each route and call gets the parts that it uses."""

    def __init__(self, settings: ServerSettings, catalogue: Catalogue) -> None:
        self.settings = settings = settings.for_serving()
        self.demo = read_demo(settings)
        self.database = Database(settings.data_folder, is_private=settings.is_private)
        self.attachments = Attachments(self.database, settings.data_folder)
        self.store = Conversations(self.database, self.attachments)
        self.quotas = Quotas(self.database, settings)
        self.imports = Imports(self.database, self.store, self.attachments)
        preset_rows, draft_rows = PresetRows(self.database), DraftRows(self.database, self.attachments)

        self.uploads = Uploads(self.attachments, settings.limits, self.quotas)

        turns = turn_services(settings, catalogue, self.attachments, self.uploads.charge_index)
        self.indexes, self.speech = turns.indexes, turns.files.speech
        self.catalogue, self.models, self.workers = catalogue, turns.models, turns.workers
        self.runner, self.metrics, self.transcripts = turns.runner, turns.metrics, turns.transcripts
        self.pipeline = turns.pipeline
        self.warming = Warming(catalogue, self.models)
        self.library = Library(settings, catalogue, self.models, is_open=settings.is_private)
        self.presence = Presence()

        self.replies = RunningReplies(self.store)
        self.branches = Branches(self.store, self.replies)
        self.history = History(HistoryRows(self.database, self.store), self.store)
        self.presets = Presets(preset_rows, self.quotas)
        self.drafts = Drafts(draft_rows, self.store, self.attachments, self.quotas)
        self.playback = Playback(self.attachments, self.quotas, self.workers)
        rating_rows = RatingRows(self.database, self.store, self.attachments)
        self.ratings = Ratings(settings, rating_rows, self.branches, self.quotas)
        self.chat = Chat(
            settings,
            self.store,
            self.quotas,
            self.replies,
            self.uploads,
            self.presets,
            self.runner,
            self.warming,
            rating_rows,
        )
        self.linked_files = LinkedFiles(settings, self.uploads)
        self.dictation = Dictation(settings, self.uploads, self.transcripts)
        self.previews = Previews(settings, turns.pipeline, self.warming, self.branches)
        self.live = Live(settings, self.runner, self.uploads, self.chat)
        self.questions = Questions(settings, self.models, self.runner, self.uploads)
        self.publishing = Publishing(
            self.store, Links(self.database), self.imports, self.quotas, self.attachments, self.playback
        )
        self.archives = Archives(settings, self.store, self.imports, preset_rows, self.quotas)
        batch_rows, batch_runner = BatchRows(self.database, self.attachments), BatchRunner(self.runner, self.models)
        self.batches = BatchJobs(settings, batch_rows, self.attachments, self.quotas, catalogue, batch_runner)
        self.review = BatchReview(batch_rows, self.attachments, self.quotas)
        self.whole_file = WholeFileJobs(turns.whole_file, self.attachments)
        self.janitor = self._janitor(preset_rows, draft_rows)

    def _janitor(self, preset_rows: PresetRows, draft_rows: DraftRows) -> Janitor:
        each_tick: list[Chore] = [self.replies.tidy, self.attachments.forget_removed_copies]
        each_tick.append(self.whole_file.stop_for_removed_files)
        if grace := self.settings.grace_seconds:
            each_tick.append(partial(self.runner.cancel_abandoned, self.presence, grace))
            each_tick.append(partial(self.batches.stop_abandoned, self.presence, grace))
            each_tick.append(partial(self.whole_file.stop_abandoned, self.presence, grace))
        each_sweep: list[Chore] = [self.store.mark_interrupted, self.database.disk.fill_reserve]
        if self.settings.removes_expired:
            each_sweep += [self.chat.delete_expired, self.batches.remove_expired, preset_rows.delete_expired]
            each_sweep.append(draft_rows.delete_expired)
        unsent_seconds = _UNSENT_SECONDS_PRIVATE if self.settings.is_private else _UNSENT_SECONDS_HOSTED
        each_sweep += [self.imports.remove_abandoned, self.store.purge, partial(self.attachments.sweep, unsent_seconds)]
        each_sweep.append(self.indexes.sweep)
        return Janitor(each_tick, each_sweep)

    def close(self) -> None:
        """Ends all turns, and stores the replies in progress as far as they have got."""
        self.warming.close()
        self.batches.close()
        self.whole_file.close()
        turns = self.runner.interrupt_all()
        self.replies.wait()
        wait([turn.released for turn in turns], timeout=2)
