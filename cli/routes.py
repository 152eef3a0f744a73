"""Builds every route of the server, and hands each only the services that it uses."""

from starlette.routing import BaseRoute

from api import health, models, refusals
from api.anthropic import routes as anthropic
from api.gateway import Gateway
from api.openai import audio
from api.openai import routes as openai
from api.responses import routes as responses
from cli.assembly import Services
from ui import dictation_route, page, transcript, welcome
from ui.calls import call
from ui.calls.batch import BatchCalls
from ui.calls.batch_review import ReviewCalls
from ui.calls.conversation import ConversationCalls
from ui.calls.drafts import DraftCalls
from ui.calls.forms import Forms
from ui.calls.history import HistoryCalls
from ui.calls.linked_files import LinkCalls
from ui.calls.live import LiveCalls
from ui.calls.models import ModelCalls
from ui.calls.opened import Opener
from ui.calls.presets import PresetCalls
from ui.calls.previews import PreviewCalls
from ui.calls.ratings import RatingCalls
from ui.calls.whole_file import WholeFileCalls
from ui.document_routes import DocumentRoutes
from ui.media_routes import MediaRoutes


def routes(app: Services) -> list[BaseRoute]:
    gateway = Gateway(app.settings, app.catalogue, app.models, app.runner, app.pipeline, app.workers)
    protocols = [
        *models.routes(gateway),
        *openai.routes(gateway),
        *responses.routes(gateway),
        *anthropic.routes(gateway),
        *audio.routes(app.settings, app.workers, app.transcripts, app.speech),
    ]
    return [
        *health.routes(app.models, app.metrics, app.database.disk.is_full),
        *protocols,
        refusals.fallback(app.settings, protocols),
        *_page_routes(app),
    ]


def _page_routes(app: Services) -> list[BaseRoute]:
    settings, workers = app.settings, app.workers
    forms = Forms(settings, app.models, app.uploads)
    offers = transcript.Offers(app.previews.sharper_details, app.linked_files.find)
    opener = Opener(settings, app.branches, app.drafts, app.ratings, offers, app.dictation)
    of_tabs = [
        *LiveCalls(forms, opener, app.live).calls,
        *BatchCalls(settings, forms, app.batches).calls,
        *ReviewCalls(forms, opener, app.chat, app.review).calls,
    ]
    if settings.chat_only:
        of_tabs = [call.shut(one, call.TABS_ARE_OFF) for one in of_tabs]
    calls = [
        *ConversationCalls(forms, opener, app.chat, app.history).calls,
        *PreviewCalls(forms, app.branches, app.previews, workers).calls,
        *HistoryCalls(opener, app.branches, app.history, app.publishing).calls,
        *LinkCalls(app.linked_files).calls,
        *ModelCalls(app.library).calls,
        *DraftCalls(app.drafts).calls,
        *PresetCalls(forms, app.presets).calls,
        *RatingCalls(app.ratings).calls,
        *of_tabs,
        *WholeFileCalls(settings, forms, app.uploads, app.whole_file).calls,
    ]
    media = MediaRoutes(settings, workers, app.models, app.uploads, app.playback, app.previews, app.publishing)
    documents = DocumentRoutes(
        settings, workers, app.branches, app.archives, app.publishing, app.uploads, app.playback, app.review
    )
    files = [page.static_files(), *welcome.routes(settings, app.demo), *media.routes, *documents.routes]
    return [*call.routes(settings, workers, calls), *files, dictation_route.route(settings, workers, app.dictation)]
