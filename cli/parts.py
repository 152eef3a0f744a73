"""The command line's arguments, or a file of OpenAI messages, as messages."""

import base64
import json
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from media.limits import Limits
from media.packing import write_clip
from media.probe import probe
from media.views import check_view
from messages.errors import BadInput, first_line
from messages.parts import Media, Message, Part, Region, Text, View
from prompts.openai import from_openai

_FILE_NAME = re.compile(
    r"(\S+|[~./].*)\.(jpe?g|png|gif|webp|avif|heic|tiff?|bmp|mp4|mov|mkv|webm|avi|mp3|wav|m4a|flac|opus|ogg|pdf|txt|csv)",
    re.IGNORECASE,
)


def parse_crop(text: str | None) -> Region | None:
    if text is None:
        return None
    try:
        left, top, right, bottom = map(float, text.split(","))
    except ValueError:
        raise BadInput("--crop takes left,top,right,bottom as fractions, such as 0.5,0,1,0.25.") from None
    return left, top, right, bottom


def _is_file(argument: str) -> bool:
    try:
        return Path(argument).is_file()
    except (OSError, ValueError):  # a long question is too long to be a path
        return False


@dataclass(frozen=True, slots=True)
class PartReader:
    view: View
    limits: Limits
    scratch: Path
    """Where files that arrive as data are put."""

    def from_arguments(self, arguments: Sequence[str]) -> Message:
        parts: list[Part] = []
        for argument in arguments:
            # A mistyped file name must not be sent as a question.
            if _is_file(argument) or _FILE_NAME.fullmatch(argument):
                parts.append(self._media(argument, Path()))
                continue
            text = sys.stdin.read() if argument == "-" else argument
            text = text.encode(errors="replace").decode()
            parts.append(Text(f" {text}" if parts and isinstance(parts[-1], Text) else text))
        return self._checked(Message("user", tuple(parts)))

    def from_file(self, path: Path) -> list[Message]:
        try:
            entries = json.loads(path.read_bytes())
            json.dumps(entries, ensure_ascii=False).encode()  # JSON can spell half of a character
        except (OSError, ValueError) as error:
            raise BadInput(f"{path} cannot be read as JSON: {first_line(error)}.") from error
        return [self._checked(one) for one in from_openai(entries, lambda source: self._media(source, path.parent))]

    def _checked(self, message: Message) -> Message:
        self.limits.check_files(len(message.media))
        for part in message.media:
            check_view(part)
        return message

    def _scratch_file(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch)) / name

    def _media(self, source: str | list[str], base: Path) -> Media:
        if isinstance(source, list):
            clip = self._scratch_file("frames")
            write_clip([self._media(frame, base).attachment for frame in source], clip)
            return Media(probe(clip, self.limits), replace(self.view, frames=len(source)))
        if source.startswith(("http://", "https://")):
            raise BadInput(f"{source[:80]} is a URL. Download it, and give the file.")
        if not source.startswith("data:"):
            return Media(probe(base / Path(source.removeprefix("file://")).expanduser(), self.limits), self.view)
        path = self._scratch_file("attachment")
        try:
            path.write_bytes(base64.b64decode(source.partition(",")[2]))
        except ValueError as error:
            raise BadInput("A data: URL does not hold valid base64.") from error
        return Media(probe(path, self.limits), self.view)
