"""Which languages there are, which one a request wants, and which one is in force."""

from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from babel import Locale
from cachetools.keys import hashkey
from starlette.requests import HTTPConnection

T = TypeVar("T")

ENGLISH = "en"
FOLDER = Path(__file__).parent / "translations"
LANGUAGES = (ENGLISH, *sorted(path.stem for path in FOLDER.glob("*.po")))
"""BCP 47 tags. Each but English has a catalogue of that name."""
COOKIE = "peekchat_language"

_MAX_RANGES = 32
_TRADITIONAL_CHINESE = {"hant", "tw", "hk", "mo"}
_current = ContextVar("language", default=ENGLISH)


def current_language() -> str:
    """Returns the tag of the language in force. Outside a request of the page's, that is English."""
    return _current.get()


def language_key(*arguments: Hashable, **named: Hashable) -> Hashable:
    """Returns a key for `cachetools.cached` that keeps each language's results apart."""
    return hashkey(current_language(), *arguments, **named)


@contextmanager
def speaking(language: str) -> Iterator[None]:
    """Puts a language in force for a block."""
    token = _current.set(language)
    try:
        yield
    finally:
        _current.reset(token)


def in_this_language(work: Callable[[], T]) -> Callable[[], T]:
    """Wraps work for a worker's thread, which would otherwise do it in English."""
    language = current_language()

    def spoken() -> T:
        with speaking(language):
            return work()

    return spoken


async def each_in(language: str, items: AsyncIterator[T]) -> AsyncIterator[T]:
    """Has each item of a Gradio event made in a language. Gradio's queue runs outside the request."""
    while True:
        with speaking(language):
            try:
                item = await anext(items)
            except StopAsyncIteration:
                return
        yield item


def language_names() -> dict[str, str]:
    """Returns what each language on offer calls itself, by its tag."""
    return {tag: str(Locale.parse(tag, sep="-").display_name).capitalize() for tag in LANGUAGES}


def language_of(request: HTTPConnection) -> str:
    """Returns the language that the user has picked, or else the browser's."""
    picked = request.cookies.get(COOKIE, "")
    return picked if picked in LANGUAGES else best_language(request.headers.get("accept-language", ""))


def best_language(accept_language: str) -> str:
    """Returns the language on offer that an Accept-Language header likes best, or else English."""
    ranges = [_read_range(item) for item in accept_language.split(",")[:_MAX_RANGES]]
    for tag, quality in sorted(ranges, key=lambda pair: -pair[1]):
        if quality > 0 and (language := _on_offer(tag)):
            return language
    return ENGLISH


def _read_range(item: str) -> tuple[str, float]:
    """Reads "es-MX;q=0.8" as its tag and its quality."""
    tag, _, weight = item.lower().partition(";")
    try:
        quality = float(weight.strip().removeprefix("q=") or 1)
    except ValueError:
        quality = 0
    return tag.strip(), quality if 0 <= quality <= 1 else 0


def _on_offer(tag: str) -> str | None:
    """Returns the language that serves a tag in lower case. Chinese goes by its script, which a region implies."""
    primary, *rest = tag.split("-")
    if primary == "zh":
        is_traditional = "hans" not in rest and not _TRADITIONAL_CHINESE.isdisjoint(rest)
        tag = "zh-hant" if is_traditional else "zh-hans"
    offered = {language.lower(): language for language in LANGUAGES}
    return offered.get(tag) or offered.get(primary)
