"""What a model will get, or got, without running it: the context gauge, and an attachment's very pixels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from PIL import Image

from backends.protocol import Backend
from chat.branches import Branches
from chat.turn_settings import TurnSettings, request_for
from media.views import check_view, suits
from messages.conversation import Node
from messages.errors import NotFound
from messages.parts import Detail, Media, Message, Text
from messages.seen import Seen, Shot
from settings.server import ServerSettings
from turns.choosing.applying import with_choices
from turns.fitting import apply_cut, fit, has_too_many_pictures, room
from turns.pipeline import Pipeline
from turns.redaction import redact, redact_seen
from turns.scans import scan_scenes
from turns.warming import Warming

_MAX_INDEXED = 8
_NOTABLY = 1.1


@dataclass(frozen=True, slots=True)
class Gauge:
    """How much of the context a conversation takes, with its draft."""

    used: int
    context: int
    overflows: bool = False
    """Whether older media or turns would be dropped."""
    awaits_transcript: bool = False
    """Whether speech that has not been transcribed yet will come on top."""
    seen: tuple[Seen, ...] = ()
    """What the model would get of each of the draft's files."""
    unindexed: tuple[Media, ...] = ()
    """The long files, of the draft and before it, that a question cannot search whole yet."""


@dataclass(frozen=True, slots=True)
class Previews:
    """Plans files as a turn would. That can take seconds, so callers run it through `Workers`."""

    _settings: ServerSettings
    _pipeline: Pipeline
    _warming: Warming
    _branches: Branches

    def gauge(self, turn_settings: TurnSettings, draft: Message, replacing: str = "", leaf: str = "") -> Gauge | None:
        """Measures the conversation with a draft, and starts to warm the draft.

        The draft may be `replacing` a message, or follow the `leaf` of another branch.
        Returns None until the model's processor has been read.
        """
        owner = turn_settings.owner
        backend = self._pipeline.catalogue.opened(turn_settings.model)
        if backend is None:
            return None
        self._settings.limits.check_files(len(draft.media))
        if not draft.media:
            self._warming.cancel(owner)
        branch = self._branches.nodes(owner, turn_settings.conversation, replacing or leaf)
        earlier = takewhile(lambda node: node.id != replacing, branch)
        request = self._pipeline.with_tools(request_for(self._settings, turn_settings, [*earlier, Node(draft)]))
        for part in draft.media:
            check_view(part)
        history = self._as_planned(owner, backend, request.history, request.cut.first_with_files)
        draft = history[-1] if draft.media else draft
        context = backend.capabilities.context
        if history and backend.capabilities.keeps_history:
            messages = apply_cut(request.system_messages, history, request.cut)
        elif any(message.media for message in history):
            messages = fit(backend, [], history, request.options, request.cut).messages
        else:
            return Gauge(0, context)
        used = backend.render(messages, request.options).tokens
        overflows = used > room(backend, request.options) or has_too_many_pictures(backend, messages)
        unindexed = self._unindexed(owner, backend, history)
        if draft.media and not overflows and not any(part in draft.media for part in unindexed):
            self._warming.want(owner, turn_settings.model, messages, request.options)
        own = tuple(seen for seen in backend.planner.seen(draft) if not seen.is_addition)
        return Gauge(used, context, overflows, self._awaits_transcript(backend, draft), own, unindexed)

    def part(self, owner: str, model: str, part: Media, question: str = "", *, accompanied: bool) -> Seen:
        """Returns what a model would get of one file. An `accompanied` one shares its message with other pictures."""
        backend, message = self._pipeline.catalogue.open(model), _message_of(part, accompanied)
        check_view(part)
        [message] = self._as_planned(owner, backend, [replace(message, parts=(*message.parts, Text(question)))])
        return redact_seen(backend.planner.seen(message)[0], self._settings, owner)

    def sharper_details(self, model: str, message: Message) -> dict[Media, Detail | None]:
        """Returns each picture of a message that a model shrinks, with the detail at which it gets most of it.

        That is None where a higher detail gives no more. A model that has not been opened is not waited for.
        """
        backend = self._pipeline.catalogue.opened(model)
        pictures = [part for part in message.media if part.attachment.kind == "image" and part.attachment.path.exists()]
        if backend is None or not pictures:
            return {}

        def seen_at(part: Media, detail: Detail) -> Seen:
            changed = replace(part, view=replace(part.view, detail=detail))
            return backend.planner.seen(_message_of(changed, accompanied=len(pictures) > 1))[0]

        found: dict[Media, Detail | None] = {}
        for part in pictures:
            if (seen := seen_at(part, part.view.detail)).is_shrunk:
                found[part] = "high" if seen_at(part, "high").scale > _NOTABLY * seen.scale else None
        return found

    def index(self, owner: str, model: str, part: Media) -> list[str]:
        """Indexes a long file as far as this model's questions may need. Returns notices of what cannot be."""
        check_view(part)
        backend = self._pipeline.catalogue.open(model)
        notices = self._pipeline.indexing.complete(backend, part, _message_of(part, accompanied=True), owner)
        return [redact(notice, self._settings, owner) for notice in notices]

    def pixels(self, owner: str, model: str, part: Media, key: str, *, accompanied: bool) -> Image.Image:
        """Makes again the picture that a model receives for the shot with this key. Such pictures are not stored."""
        backend, message = self._pipeline.catalogue.open(model), _message_of(part, accompanied)
        check_view(part)
        if not all(suits(part, pick) for pick in part.picks):
            raise NotFound(f"{part.attachment.name} has no such page or frame.")
        scan_scenes(self._pipeline.workers, backend, message, owner)
        keys = [shot_key(shot) for shot in backend.planner.seen(message)[0].shots]
        if key not in keys:
            raise NotFound("This picture was prepared under other settings, and cannot be shown now.")
        return backend.planner.pixels(message, 0, keys.index(key))

    def is_remote(self, model: str) -> bool:
        """Whether a model runs on an engine, so that its token counts are estimates."""
        return self._pipeline.catalogue.is_on_engine(model)

    def _as_planned(self, owner: str, backend: Backend, history: Sequence[Message], first: int = 0) -> list[Message]:
        """Returns the messages with their choices and transcripts, as far as those need no waiting.

        The model gets the files of those from `first` on.
        """
        pipeline, planned = self._pipeline, list(history)
        for at, message in enumerate(history[first:], first):
            if backend.planner.refused_videos(message):
                continue
            if not message.is_settled:
                choices = pipeline.chooser.choose(backend, planned[: at + 1], first, owner, "none", _ignore)
                message = with_choices(message, choices or (), planned[:at])
            if at == len(history) - 1:
                scan_scenes(pipeline.workers, backend, message, owner)
            message = pipeline.indexing.with_speech(backend, message, owner, _ignore, waits=False)
            planned[at] = pipeline.transcripts.with_cached(backend, message)
        return planned

    def _unindexed(self, owner: str, backend: Backend, history: Sequence[Message]) -> tuple[Media, ...]:
        """Returns the files whose index is not whole, the latest first."""
        parts = [(part, message) for message in reversed(history) for part in message.media if not part.is_addition]
        latest = [(part, message) for part, message in parts if part.attachment.kind != "image"][:_MAX_INDEXED]
        return tuple(part for part, message in latest if self._pipeline.indexing.is_due(backend, part, message, owner))

    def _awaits_transcript(self, backend: Backend, draft: Message) -> bool:
        transcripts = self._pipeline.transcripts
        has_speech = any(transcripts.unheard(backend, part) for part in draft.media)
        return has_speech and transcripts.transcribes_for(backend)


def _ignore(notice: str) -> None:
    """Takes a notice that the turn itself will give."""


def shot_key(shot: Shot) -> str:
    """Returns a short name for a shot. It changes if the file is planned in another way."""
    return hashlib.sha256(repr(shot).encode()).hexdigest()[:16]


def _message_of(part: Media, accompanied: bool) -> Message:
    return Message("user", (part, part) if accompanied else (part,))
