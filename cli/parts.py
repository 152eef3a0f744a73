"""The command line's arguments, or a file of OpenAI messages, as messages."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from chat.sources import Sources
from media.download import Downloader, is_url
from messages.errors import BadInput, first_line
from messages.parts import Message, Part, Region, Text

ANY_HOST = Downloader(None, seconds=600)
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


def from_arguments(arguments: Sequence[str], sources: Sources) -> Message:
    parts: list[Part] = []
    for argument in arguments:
        # A mistyped file name must not be sent as a question.
        if _is_file(argument) or _FILE_NAME.fullmatch(argument) or (is_url(argument) and " " not in argument):
            parts.append(sources.media(argument))
            continue
        text = sys.stdin.read() if argument == "-" else argument
        text = text.encode(errors="replace").decode()
        parts.append(Text(f" {text}" if parts and isinstance(parts[-1], Text) else text))
    return sources.checked(Message("user", tuple(parts)))


def from_file(path: Path, sources: Sources) -> list[Message]:
    try:
        entries = json.loads(path.read_bytes())
        json.dumps(entries, ensure_ascii=False).encode()  # JSON can spell half of a character
    except (OSError, ValueError) as error:
        raise BadInput(f"{path} cannot be read as JSON: {first_line(error)}.") from error
    return replace(sources, base=path.parent).messages(entries)
