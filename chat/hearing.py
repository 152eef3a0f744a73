"""Gives a model that cannot hear a transcript of what it would miss."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from backends.protocol import Backend
from media.sound import Sound
from messages.errors import Abandoned, ModelError
from messages.events import Event, Notice
from messages.parts import Media, Message, Part, Speech
from messages.units import short_name
from settings import Settings
from store.attachments import Attachments

if TYPE_CHECKING:
    from backends.local.transcription import Whisper


class Hearing:
    def __init__(self, settings: Settings, store: Attachments | None = None) -> None:
        self._name, self._device, self._store = settings.whisper, settings.device, store
        self._busy = threading.Lock()

    @cached_property
    def _whisper(self) -> "Whisper":
        from backends.local.transcription import Whisper

        return Whisper(self._name, self._device)

    def unheard(self, backend: Backend, part: Part) -> Sound | None:
        """The sound in a part that this model needs a transcript of and does not have one for."""
        able = backend.capabilities
        if able.hears or not able.keeps_history or not isinstance(part, Media) or part.speech is not None:
            return None
        span = backend.heard_span(part)
        return Sound(part.attachment, *span) if span else None

    def recall(self, backend: Backend, message: Message) -> Message:
        """The message with the transcripts that have already been made."""
        return self._filled(backend, message, self._stored)

    def listen(
        self, backend: Backend, message: Message, emit: Callable[[Event], None], stopped: threading.Event
    ) -> Message:
        def transcribe(sound: Sound) -> tuple[Speech, ...] | None:
            deaf = f"{short_name(backend.name)} cannot hear"
            if self._name == "off":
                emit(Notice(f"{deaf} and transcription is off, so it does not get the sound of {sound.file.name}."))
                return None
            try:
                with self._busy:
                    speech = self._whisper.transcribe(sound, emit, stopped)
            except ModelError as error:
                emit(Notice(f"{deaf}, and {sound.file.name} could not be transcribed. {error}"))
                return None
            if speech is None:
                raise Abandoned
            if self._store:
                self._store.keep_transcript(sound, self._name, speech)
            if speech or sound.file.kind == "audio":
                emit(Notice(f"{deaf}, so it gets a transcript of {sound.file.name}."))
            return speech

        return self._filled(backend, self.recall(backend, message), transcribe)

    def _stored(self, sound: Sound) -> tuple[Speech, ...] | None:
        return self._store.transcript(sound, self._name) if self._store else None

    def _filled(
        self, backend: Backend, message: Message, source: Callable[[Sound], tuple[Speech, ...] | None]
    ) -> Message:
        parts = [
            replace(part, speech=source(sound))
            if isinstance(part, Media) and (sound := self.unheard(backend, part))
            else part
            for part in message.parts
        ]
        return replace(message, parts=tuple(parts))
