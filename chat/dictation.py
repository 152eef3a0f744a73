"""Turns what a user says into text for the composer. Neither the sound nor its words are stored."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from chat.uploads import Uploads
from media.probe import probe
from media.sound import Sound
from messages.errors import BadInput
from messages.options import WHISPER
from settings.server import ServerSettings
from turns.transcripts import Transcripts

SECONDS = 180
"""The page stops recording after this long."""
_GRACE_SECONDS = 60
"""A browser runs its timers late in a tab that is not on show."""
_MAX_BYTES = 20_000_000
_TOO_LONG = f"Dictation takes up to {SECONDS // 60} minutes at a time. Attach a longer recording as a file."
_SPACE_IN_CJK = re.compile(r"(?<=[\u3000-\u9fff\uff00-\uffef]) (?=[\u3000-\u9fff\uff00-\uffef])")


@dataclass(frozen=True, slots=True)
class Dictation:
    _settings: ServerSettings
    _uploads: Uploads
    _transcripts: Transcripts

    @property
    def is_on(self) -> bool:
        return self._transcripts.is_on(is_remote=bool(self._settings.remote))

    def scratch(self) -> AbstractContextManager[Path]:
        """Gives a temporary path to write a recording to."""
        return self._uploads.scratch()

    def check_size(self, size: int) -> None:
        """Raises unless a recording of so many bytes can be taken."""
        if not self.is_on:
            raise BadInput(f"Transcription is off on this server. --whisper {WHISPER} turns it on.")
        if size > _MAX_BYTES:
            raise BadInput(_TOO_LONG)

    def words_in(self, recording: Path) -> str:
        """Returns what is said in a recording. It must be called in a "transcript" worker's thread."""
        file = probe(recording, self._settings.limits, "dictation")
        if file.duration > SECONDS + _GRACE_SECONDS:
            raise BadInput(_TOO_LONG)
        speech = self._transcripts.run_whisper(Sound(file, 0, file.duration)) if file.has_sound else ()
        return _SPACE_IN_CJK.sub("", " ".join(line.text.strip() for line in speech))
