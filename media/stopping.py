"""Lets Stop end a long decoding, without passing a flag through every caller."""

import threading
from contextvars import ContextVar

from messages.errors import Abandoned

stop_flag: ContextVar[threading.Event | None] = ContextVar("stop_flag", default=None)


def check_stop() -> None:
    if (flag := stop_flag.get()) and flag.is_set():
        raise Abandoned
