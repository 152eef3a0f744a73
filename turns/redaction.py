"""Words a message for its reader. A visitor gets no paths, no engine address, and no advice for the operator.

Messages are written for the operator. So that the advice can be taken out, give it a sentence of its own after the one
that says what happened, or put it last in a sentence, after ", or" or ";".
"""

import logging
import re
import threading
from dataclasses import replace
from urllib.parse import urlsplit

from cachetools import TTLCache, cached

from messages.owners import MACHINE_USER
from messages.seen import Seen
from settings.reply import ReplySettings
from settings.server import ServerSettings

log = logging.getLogger(__name__)

_PATH = re.compile(r"(?<![\w:/.~\\-])(?:[A-Za-z]:\\|~?/)(?!v1/)(?:[^\s/\\'\"]+[/\\])+([^\s/\\'\"]*)")
"""An absolute path that is not a URL or an API route. Its group is the file's name, which is kept."""
_LONG_KEY = 16
"""A key of this length is not part of a word by chance."""

_OWN_FLAGS = "|".join(name.replace("_", "-") for name in (*ServerSettings.model_fields, *ReplySettings.model_fields))
_SETTING = re.compile(
    rf"(?<![^\s(])--(?:{_OWN_FLAGS})(?![\w-]|\.\w)"
    r"|\b(?:PEEKCHAT|HF|OLLAMA|VLLM|CUDA|PYTORCH|OMP)_[A-Z_]+\b(?!\.\w)"
    r"|`(?:peekchat|hf|pip) "
)
"""One of our flags, a variable or a command. The name of a user's file is hardly ever taken for one."""
_ADVICE = re.compile(
    rf"{_SETTING.pattern}|(?<![^\s(])--[a-z]|\b[Ii]nstall\b|\bUpgrade\b|\bUpdate it\b|\bIts log\b|\bunquantized\b"
)
"""The same after a message's first sentence, where any program's flag counts, and so does other work on the server."""
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_CHOICE_START = re.compile(r"(?=, or |, then |; )")
_CANNOT = "This server cannot do that as it is set up."
_ASK = "Whoever runs this server can put that right."


def redact(text: str, settings: ServerSettings, reader: str | None = None) -> str:
    """Returns a message as its reader may have it. Keys are taken out for everyone.

    `reader` is an owner. On a private server, and for the machine's user, the rest stays as it is.
    """
    text = _without_keys(text, settings)
    if settings.is_private or reader == MACHINE_USER:
        return text
    if address := urlsplit(settings.remote).netloc.rpartition("@")[2]:
        text = text.replace(f" at {address}", "").replace(address, "the engine")
    return _PATH.sub(r"\1", _without_advice(text))


def redact_seen(seen: Seen, settings: ServerSettings, reader: str | None = None) -> Seen:
    """Does as `redact` does, to the notices about one file."""
    return replace(seen, notices=tuple(redact(notice, settings, reader) for notice in seen.notices))


def _without_keys(text: str, settings: ServerSettings) -> str:
    keys = filter(None, (settings.api_key, settings.remote_key, urlsplit(settings.remote).password))
    patterns = [
        re.escape(key) if len(key) >= _LONG_KEY else rf"(?<![\w-]){re.escape(key)}(?![\w-])"
        for key in sorted(keys, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), "(a key)", text) if patterns else text


def _without_advice(text: str) -> str:
    """Takes out what only the operator can act on, and logs that instead."""
    sentences = _SENTENCE_END.split(text)
    kept = [_before(_ADVICE if index else _SETTING, sentence) for index, sentence in enumerate(sentences)]
    if kept == sentences:
        return text
    _log_withheld(" ".join(sentence for sentence in sentences if sentence not in kept))
    cause, *rest = kept
    return " ".join([cause or _CANNOT, *(list(filter(None, rest)) or [_ASK])])


def visitors_wording(sentence: str) -> str:
    """Returns what a visitor is told of a sentence that follows another. That may be nothing."""
    return _before(_ADVICE, sentence)


def _before(advice: re.Pattern[str], sentence: str) -> str:
    """Returns a sentence up to the first of its choices that holds such advice. That may leave nothing."""
    choices = _CHOICE_START.split(sentence)
    for index, choice in enumerate(choices):
        if advice.search(choice):
            return "".join(choices[:index]) + "." if index else ""
    return sentence


@cached(TTLCache(1000, 600), lock=threading.Lock())
def _log_withheld(advice: str) -> None:
    """Logs advice, but not the same again for ten minutes."""
    log.warning("A visitor met a limit or a fault. The advice for you: %s", advice)
