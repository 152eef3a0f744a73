"""Gets a question what the indexes know of a file, and waits for them as long as its asker will."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from backends.protocol import Backend
from media.sound import windows_over
from messages.errors import ModelError
from messages.parts import Media, Message
from turns.choosing import sound
from turns.choosing.aim import Aim
from turns.choosing.sound import STRETCH_SECONDS, Stretch
from turns.choosing.spending import evenly
from turns.indexing.files import FileIndexes
from turns.indexing.texts import Passage
from turns.transcripts import Transcripts

Patience = Literal["whole", "brief", "none"]
"""How long to wait for the encoder and Whisper: for all that the question needs, as commands and the API do; for a
few minutes of speech, as the page's turns do; or not at all, as the gauge does. Text is always read whole."""

_BRIEF_STRETCHES = 3


@dataclass(slots=True)
class Evidence:
    """The indexes, as one question may use them. With "whole" patience, what is already made changes no choice."""

    indexes: FileIndexes
    transcripts: Transcripts
    backend: Backend
    owner: str
    patience: Patience
    notify: Callable[[str], None]
    is_whole: bool = True
    """Whether the question has had all that it needed."""

    def passages(self, part: Media) -> list[Passage]:
        return self.indexes.texts.passages(part.attachment, self.owner)

    def looks(self, part: Media, aim: Aim) -> list[tuple[float, float]]:
        """Returns the place and the lift of each frame or figure. A named page or time waits for none of them."""
        file, index = part.attachment, self.indexes.looks
        if not aim.search.captions or not self.backend.capabilities.sees:
            return []
        numbers = index.numbers(file, self.owner, part.span)
        what = f"the {'frames' if file.kind == 'video' else 'pictures'} of {file.name}"
        if not numbers or not index.is_on_for(self.backend):
            if numbers and index.model != "off" and not (aim.is_follow_up or aim.named):
                self.notify(f"The question is not matched against {what}. --encoder {index.model} turns that on.")
            return []
        needed = numbers
        if aim.named:
            ranges = [(one.first, one.last) for one in aim.named if one.last > one.first and file.kind == "video"]
            needed = sorted({number for span in ranges for number in index.numbers(file, self.owner, span)})
        try:
            with self.indexes.using_model_of(index):
                if self.patience == "whole":
                    chunks = index.complete(file, needed, self.owner)
                else:
                    chunks = index.ready(file, numbers)
                    self._note_share(what, "indexed", needed, set(chunks))
                return index.scores(list(chunks.values()), aim.search.captions)
        except ModelError as error:
            instead = "its frames are evenly spaced" if file.kind == "video" else "only its text is searched"
            self.notify(f"The picture encoder cannot be had for {file.name}, so {instead}. {error}")
            self.is_whole = False
            return []

    def short_speech(self, part: Media) -> list[Stretch]:
        """Returns the stretches of a sound that fits whole, with the transcript that a deaf model gets anyway."""
        message = self.transcripts.with_cached(self.backend, Message("user", (part,)))
        if self.patience != "none":
            message = self.transcripts.transcribe(self.backend, message, self.owner, lambda notice: None)
        return sound.stretches(part, message.media[0].speech or ())

    def long_speech(self, part: Media, aim: Aim, seconds: float) -> list[Stretch]:
        """Returns the stretches of a sound of which only `seconds` fit, transcribed as far as the question needs."""
        file, index, hears = part.attachment, self.indexes.speech, self.backend.capabilities.hears
        every = sound.stretches(part)
        wanted = sound.named_stretches(aim, every) or every
        if not aim.search.terms:
            wanted = [] if hears or not (aim.named or aim.wants_coverage) else wanted
            wanted = evenly(wanted, math.ceil(seconds / STRETCH_SECONDS))
        if not wanted or not self.transcripts.transcribes_for(self.backend):
            return every
        needed = _windows(part, wanted)
        try:
            with self.indexes.using_model_of(index):
                if self.patience == "whole":
                    windows = index.complete(file, needed, self.owner)
                else:
                    if self.patience == "brief" and not hears and (aim.named or not aim.is_follow_up):
                        index.complete(file, _windows(part, wanted[: _BRIEF_STRETCHES if aim.named else 1]), self.owner)
                    windows = index.ready(file, windows_over(file, *part.span))
                    self._note_share(f"the sound of {file.name}", "transcribed", needed, set(windows))
        except ModelError as error:
            if hears or aim.is_follow_up:  # otherwise the turn says that the model gets no transcript
                self.notify(f"The speech of {file.name} is not searched, as it could not be transcribed. {error}")
            self.is_whole = False
            return every
        return sound.stretches(part, (line for window in windows.values() for line in window), windows)

    def _note_share(self, what: str, done: str, needed: Sequence[int], ready: set[int]) -> None:
        """Tells the user if the question chooses from less than it needs."""
        if ready.issuperset(needed):
            return
        self.is_whole = False
        share = len(ready.intersection(needed)) / len(needed)
        so_far = f"{math.floor(share * 100)}% of {what} had been {done}"
        self.notify(f"Only {so_far}, so the rest was not searched. Try again when that is done.")


def _windows(part: Media, stretches: Sequence[Stretch]) -> list[int]:
    return sorted({number for one in stretches for number in windows_over(part.attachment, one.start, one.end)})
