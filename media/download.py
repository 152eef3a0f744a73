"""Fetches a file from a URL, within bounds of size and time, and only from the hosts that are allowed."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from email.message import EmailMessage
from pathlib import Path

import httpx2

from media.stopping import check_stop
from messages.errors import BadInput, first_line
from messages.units import byte_size

_MAX_REDIRECTS = 5
_API_ADVICE = "Send the file as a data: URL, or have the operator allow the host with --media-host."


def is_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


@dataclass(frozen=True, slots=True)
class Arrival:
    """What a server says of the file that it sends, and how many bytes of it have come."""

    content_type: str
    file_name: str
    size: int
    """0 if the server does not say."""
    received: int = 0

    @classmethod
    def of(cls, headers: httpx2.Headers) -> "Arrival":
        parsed = EmailMessage()
        for name in {"content-type", "content-disposition"}.intersection(headers):
            parsed[name] = " ".join(headers[name].split())
        return cls(parsed.get_content_type(), parsed.get_filename(""), int(headers.get("content-length", 0)))


Watch = Callable[[Arrival], None]
"""Is told of a download as it begins and as it grows. It may raise, to end it."""


@dataclass(frozen=True, slots=True)
class Downloader:
    """Fetches files from the allowed hosts. `seconds` is the deadline for a whole download."""

    hosts: Sequence[str] | None
    """Each is `host`, for the usual ports, or `host:port`. None allows any, for a user's own command."""
    seconds: float
    advice: str = _API_ADVICE
    """What to do about a host that is not allowed."""

    def allows(self, url: str) -> bool:
        """Whether a URL is well formed, and on an allowed host and port."""
        try:
            return self._is_allowed(httpx2.URL(url))
        except (httpx2.InvalidURL, UnicodeError):
            return False

    def fetch(self, url: str, target: Path, max_bytes: float, watch: Watch = lambda arrival: None) -> Arrival:
        """Saves the URL's content at `target`, or raises BadInput. Messages omit the query, which may hold a secret."""
        shown = url.partition("?")[0][:120]
        try:
            return asyncio.run(self._bounded(self._fetch(httpx2.URL(url), target, max_bytes, shown, watch)))
        except TimeoutError:
            raise BadInput(f"{shown} took more than {self.seconds:g} s to download.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise BadInput(f"{shown} cannot be downloaded: {first_line(error)}.") from error

    async def _bounded(self, work: Coroutine[None, None, Arrival]) -> Arrival:
        """Runs the download until it ends, is stopped or passes the deadline.

        A timeout on each read would not stop a server that sends a byte at a time.
        """
        task = asyncio.create_task(work)
        async with asyncio.timeout(self.seconds):
            while not task.done():
                check_stop()
                await asyncio.wait([task], timeout=0.2)
        return task.result()

    def _is_allowed(self, url: httpx2.URL) -> bool:
        if self.hosts is None:
            return bool(url.host)
        port = url.port or (443 if url.scheme == "https" else 80)
        host = f"[{url.host}]" if ":" in url.host else url.host
        names = {f"{host}:{port}"}
        if url.port is None:
            names.add(host)
        return url.scheme in ("http", "https") and not names.isdisjoint(map(str.lower, self.hosts))

    def _check(self, url: httpx2.URL, shown: str) -> None:
        """Raises unless the URL is on an allowed host and port. `shown` is what the message calls it."""
        if self.hosts is not None and not self._is_allowed(url):
            raise BadInput(f"{shown} is not on a host that this server fetches from. {self.advice}")

    async def _fetch(self, url: httpx2.URL, target: Path, max_bytes: float, shown: str, watch: Watch) -> Arrival:
        """Streams the response to `target`. Redirects are followed here, so that the host of each is checked."""
        self._check(url, shown)
        too_large = BadInput(f"{shown} is larger than the limit of {byte_size(max_bytes)}.")
        # Uncompressed, so that the bytes counted are the bytes kept.
        headers = {"accept-encoding": "identity", "user-agent": "peekchat"}
        async with httpx2.AsyncClient(headers=headers, timeout=None) as client:
            for _ in range(_MAX_REDIRECTS + 1):
                async with client.stream("GET", url) as response:
                    if response.next_request:
                        url = response.next_request.url
                        self._check(url, f"The redirect from {shown}")
                        continue
                    if response.status_code != 200:
                        raise BadInput(f"{shown} cannot be downloaded: the server answered {response.status_code}.")
                    arrival = Arrival.of(response.headers)
                    if arrival.size > max_bytes:
                        raise too_large
                    watch(arrival)
                    with target.open("wb") as out:
                        async for chunk in response.aiter_raw():
                            out.write(chunk)
                            if out.tell() > max_bytes:
                                raise too_large
                            watch(replace(arrival, received=out.tell()))
                    return arrival
        raise BadInput(f"{shown} redirects more than {_MAX_REDIRECTS} times.")
