"""Translates the English messages of the lower layers, where they reach the page.

Those layers know no language: commands and the API print their messages, and replies store them. So a message is
matched, sentence by sentence, against the templates that `literals.py` finds in their source.
"""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice

from cachetools import LRUCache, cached

from ui.language.catalogue import catalogue
from ui.language.choice import ENGLISH, current_language, language_key
from ui.language.marked import PLACEHOLDER, fill, gettext, local_digits

SENTENCE_END = re.compile(r"(?<=[.!?]) +")
_SEPARATOR = re.compile(r"(\n| · )")
_WITH_PERCENT = re.compile(r"(.*[^)])( \(\d+%\))")
_NUMBER = r"-?\d[\d,]*(?:\.\d+)?"
_SHAPES = {
    "count": re.compile(_NUMBER),
    "size": re.compile(rf"{_NUMBER} [MG]B"),
    "time": re.compile(r"\d+(?::\d\d)+(?:\.\d)?"),
    "amount": re.compile(rf"{_NUMBER} [a-z ]+"),
    "precision": re.compile(r"\w+(?: and int8)?"),
}
"""What a placeholder of each of these names can stand for. Any other stands for any text."""
_VERBATIM = ("name", "cause")
"""Placeholders for a user's or a library's own words, which are never translated."""
_MAX_LENGTH, _MAX_DEPTH, _MAX_READINGS, _MAX_JOINED = 1000, 5, 6, 4


@dataclass(frozen=True, slots=True)
class _Template:
    literals: tuple[str, ...]
    """The text around the placeholders. There is one more of these than of `names`."""
    names: tuple[str, ...]
    translation: str

    @property
    def is_label(self) -> bool:
        """Whether it is no sentence: it ends neither in a full stop, nor in a colon and a placeholder."""
        return not (self.literals[-1] or "".join(self.literals)).endswith((".", ": "))

    def readings(self, text: str) -> Iterator[dict[str, str]]:
        """Yields each way to fill the placeholders that makes this text."""
        first, *rest = self.literals
        if text.startswith(first) and text.endswith(self.literals[-1]) and all(literal in text for literal in rest):
            yield from _readings(text[len(first) :], self.names, rest)


def _readings(text: str, names: Sequence[str], literals: Sequence[str]) -> Iterator[dict[str, str]]:
    """Yields the values of placeholders, each of which is followed by its literal."""
    if not names:
        if not text:
            yield {}
        return
    shape = _SHAPES.get(_kind(names[0]))
    ends = [len(text) - len(literals[0])] if len(names) == 1 else islice(_places(literals[0], text), _MAX_READINGS)
    for end in ends:
        if end > 0 and (not shape or shape.fullmatch(text[:end])):
            for values in _readings(text[end + len(literals[0]) :], names[1:], literals[1:]):
                yield {names[0]: text[:end], **values}


def _places(literal: str, text: str) -> Iterator[int]:
    return (found.start() for found in re.finditer(re.escape(literal), text))


def _kind(name: str) -> str:
    return name.rstrip("0123456789")


@cache
def _templates(language: str) -> list[_Template]:
    """Returns a language's templates, the wordiest first. Of two that account for as much, the first is taken."""
    pieces = ((PLACEHOLDER.split(english), text) for english, text in catalogue(language).messages.items())
    templates = (_Template(tuple(split[::2]), tuple(split[1::2]), text) for split, text in pieces)
    return sorted(templates, key=lambda template: -sum(map(len, template.literals)))


def _best(text: str, depth: int) -> tuple[int, str]:
    """Returns the translation that accounts for the most of a text's characters, and how many. With none, that is 0."""
    best = (0, text)
    if depth > _MAX_DEPTH:
        return best
    for template in _templates(current_language()):
        if text.endswith(".") and template.is_label:
            continue  # a sentence is no label
        for values in islice(template.readings(text), _MAX_READINGS):
            inner = {name: _value(name, value, depth + 1) for name, value in values.items()}
            score = sum(map(len, template.literals)) + sum(score for score, _ in inner.values())
            if score > best[0]:
                best = (score, fill(template.translation, {name: value for name, (_, value) in inner.items()}))
    return best


def _value(name: str, value: str, depth: int) -> tuple[int, str]:
    kind = _kind(name)
    if kind in ("count", "size"):
        return len(value), local_digits(value)
    return (0, value) if kind in _VERBATIM else _cached_best(value, depth)


_cached_best = cached(LRUCache(4096), key=language_key, lock=threading.Lock())(_best)


def _sentence(text: str) -> str | None:
    """Translates a sentence or a label, which may follow a heading and a colon. None if nothing of it is known."""
    if len(text) > _MAX_LENGTH:
        return None
    if found := _WITH_PERCENT.fullmatch(text):
        return (label := _sentence(found[1])) and label + found[2]
    score, translated = _cached_best(text, 0)
    if score:
        return translated
    heading, colon, rest = text.partition(": ")
    if colon and rest.count(": ") < _MAX_DEPTH and (told := _sentence(rest)):
        return gettext("{heading}: {text}", heading=_cached_best(heading, 0)[1], text=told)
    return None


def _paragraph(text: str) -> str:
    """Translates each sentence. A file's name may hold a full stop, so an unknown piece is tried with the next ones."""
    pieces, done = SENTENCE_END.split(text), ""
    while pieces:
        joined = ((count, _sentence(" ".join(pieces[:count]))) for count in range(1, min(len(pieces), _MAX_JOINED) + 1))
        count, sentence = next(((count, sentence) for count, sentence in joined if sentence), (1, pieces[0]))
        done += sentence if not done or done.endswith(("。", "？", "！")) else f" {sentence}"
        del pieces[:count]
    return done


def translate_message(text: str) -> str:
    """Returns an error, notice, label or caption in the language in force. What is not known stays English."""
    if current_language() == ENGLISH or not text:
        return text
    pieces = _SEPARATOR.split(text)
    return "".join(piece if at % 2 else _paragraph(piece) for at, piece in enumerate(pieces))


def translate_all(texts: Iterable[str]) -> list[str]:
    return list(map(translate_message, texts))
