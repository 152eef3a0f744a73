"""Hands the model to one turn at a time, in rotation between owners."""

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cachetools import LRUCache

from messages.errors import Abandoned


class FairLock:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._clock = itertools.count(1)
        self._waiting: list[tuple[str, int]] = []
        self._last_served = LRUCache[str, int](10_000)
        self._held = False

    def _position(self, ticket: tuple[str, int]) -> int:
        """Everyone's first turn goes before anyone's second. Within a round, whoever was served longest ago."""

        def rank(one: tuple[str, int]) -> tuple[int, int, int]:
            earlier = sum(owner == one[0] and number < one[1] for owner, number in self._waiting)
            return earlier, self._last_served.get(one[0], 0), one[1]

        return sorted(self._waiting, key=rank).index(ticket) + 1

    @contextmanager
    def turn(self, owner: str, waiting: Callable[[int], None], stopped: threading.Event) -> Iterator[None]:
        """`waiting` is told the place in line, from 1, for as long as there is a wait."""
        with self._changed:
            ticket = (owner, next(self._clock))
            self._waiting.append(ticket)
            try:
                while not stopped.is_set() and ((position := self._position(ticket)) > 1 or self._held):
                    waiting(position)
                    self._changed.wait(0.2)
            finally:
                self._waiting.remove(ticket)
            if stopped.is_set():
                raise Abandoned
            self._held, self._last_served[owner] = True, next(self._clock)
        try:
            yield
        finally:
            with self._changed:
                self._held = False
                self._changed.notify_all()
