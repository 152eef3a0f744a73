"""Finds the links in a user's text, and fetches the file behind one when the user asks for that."""

import re
from dataclasses import dataclass
from itertools import islice
from urllib.parse import unquote

from chat.uploads import Uploads
from media.download import Arrival, Downloader
from media.names import tidy_name
from media.stopping import report_progress
from messages.errors import BadInput
from messages.parts import Attachment
from messages.units import byte_size
from settings.server import ServerSettings

_MAX_LINKS = 3
_SECONDS_PRIVATE, _SECONDS_HOSTED = 600, 120
_LINK = re.compile(r"(?<![A-Za-z])https?://[^\s<>\"`，。、；：！？（）「」“”]{1,4000}", re.IGNORECASE)
_WORDS_AFTER_FILE = re.compile(r"(/[^/]*/[^?#]*?\.[A-Za-z0-9]{3,4})[^\x00-\x7f].*")
"""Chinese and Japanese leave no space after a link."""
_BRACKETS = {")": "(", "]": "["}
_PAGE_TYPES = ("text/html", "application/xhtml+xml")
_REFUSAL = "Download the file and attach it, or allow the host with --media-host."


@dataclass(frozen=True, slots=True)
class Link:
    url: str
    name: str
    """That of its file, or else its host."""
    can_be_fetched: bool


def _trimmed(url: str) -> str:
    """Takes off a link the punctuation and words of the sentence around it."""
    url = _WORDS_AFTER_FILE.sub(r"\1", url)
    while True:
        last = url[-1]
        is_unopened = last in _BRACKETS and url.count(last) > url.count(_BRACKETS[last])
        if last not in ".,;:!?'*" and not is_unopened:
            return url
        url = url[:-1]


def _name_of(url: str) -> str:
    host, _, path = re.split(r"[?#]", url)[0].partition("://")[2].partition("/")
    return tidy_name(unquote(path.rstrip("/")) or host.rpartition("@")[2])


class LinkedFiles:
    """Fetches from any host for this machine's own user, and only from --media-host for a visitor."""

    def __init__(self, settings: ServerSettings, uploads: Uploads) -> None:
        self._uploads, self._max_bytes = uploads, settings.limits.file_mb * 1e6
        if settings.is_private:
            self._downloader = Downloader(None, _SECONDS_PRIVATE)
        else:
            self._downloader = Downloader(settings.media_host, _SECONDS_HOSTED, _REFUSAL)

    def find(self, text: str) -> tuple[Link, ...]:
        """Returns the first few links in a text. It fetches nothing."""
        urls = dict.fromkeys(_trimmed(found[0]) for found in islice(_LINK.finditer(text), _MAX_LINKS))
        return tuple(Link(url, _name_of(url), self._downloader.allows(url)) for url in urls)

    def fetch(self, owner: str, url: str) -> Attachment:
        """Stores the file behind a link as the owner's upload. It reports its progress, and can be stopped."""
        name = _name_of(url)
        with self._uploads.scratch() as path, self._uploads.receiving(owner, name) as check_size:

            def watch(arrival: Arrival) -> None:
                if arrival.content_type in _PAGE_TYPES:
                    raise BadInput(
                        "That link leads to a web page, and not to a file. "
                        "Copy the address of the picture or video itself, or save the page as a PDF and attach that."
                    )
                check_size(max(arrival.size, arrival.received))
                share = arrival.received / arrival.size if arrival.size else None
                report_progress(f"Fetching {name}, {byte_size(arrival.received)} so far", share)

            arrival = self._downloader.fetch(url, path, self._max_bytes, watch)
            return self._uploads.add(owner, path, arrival.file_name or name)
