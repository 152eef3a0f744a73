"""Runs all slow work that is not a turn: planning, scans, transcripts, indexes, playback copies, exports and imports.

Each owner has a share of each kind's threads, the same work is done once, and work ends when nobody waits for it.
"""

import asyncio
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from media.stopping import check_stop, progress_sink, stop_flag
from messages.errors import Abandoned, Busy
from messages.events import Progress
from turns.fair_lock import FairLock

T = TypeVar("T")
Kind = Literal[
    "upload",
    "planning",
    "picture",
    "scan",
    "transcript",
    "text",
    "looks",
    "index",
    "playback",
    "export",
    "import",
    "download",
    "link",
]

_SLOTS_AND_SHARES: dict[Kind, tuple[int, int]] = {
    "upload": (8, 4),
    "planning": (16, 2),
    "picture": (8, 4),
    "scan": (4, 1),
    "transcript": (1, 1),  # there is one Whisper
    "text": (4, 2),
    "looks": (1, 1),  # there is one encoder
    "index": (32, 2),  # these only wait for the three above
    "playback": (4, 1),
    "export": (4, 1),
    "import": (2, 1),
    "download": (4, 4),
    "link": (8, 2),
}
"""How many tasks of each kind run at once, and how many of those may be one owner's."""
_MAX_OWN_TASKS, _MAX_TASKS = 200, 2000
"""Running or waiting. Each has a thread."""
_LINGER_SECONDS = 2.0
"""How long shared work outlives its last waiter, as a page that changes a setting asks for it again at once."""
_POLL_SECONDS = 0.1
_IN_LINE = "Waiting: number"


@dataclass(slots=True, eq=False)
class _Task:
    kind: Kind
    owner: str
    work: Callable[[], Any]
    key: Hashable
    waiters: list[str] = field(default_factory=list)
    """An owner for each call that is waiting for the result."""
    stopped: threading.Event = field(default_factory=threading.Event)
    result: Future[Any] = field(default_factory=Future)
    progress: Progress | None = None


def _is_in_line(progress: Progress) -> bool:
    """Whether a task is waiting for a slot, or for another task that is."""
    return progress.label.startswith(_IN_LINE)


class Workers:
    """Runs each task in a thread of its own, where it calls `media.stopping` to report progress and to be stopped."""

    def __init__(self) -> None:
        self._queues = {kind: FairLock(*limits) for kind, limits in _SLOTS_AND_SHARES.items()}
        self._lock = threading.Lock()
        self._tasks: dict[Hashable, _Task] = {}

    def run(self, kind: Kind, owner: str, work: Callable[[], T], key: Hashable = None) -> T:
        """Waits for `work`, and returns its result. Calls with the same `key` share one run.

        The task's progress is reported as the calling thread's own, and stopping that thread ends its wait.
        """
        with self._waiting_for(kind, owner, work, key) as task:
            reported = None
            while not wait([task.result], _POLL_SECONDS).done:
                check_stop()
                if (progress := task.progress) and progress != reported:
                    progress_sink.get()(progress)
                    reported = progress
        result: T = task.result.result()
        return result

    async def run_async(self, kind: Kind, owner: str, work: Callable[[], T], key: Hashable = None) -> T:
        """Does as `run` does, for a coroutine. Cancelling the coroutine ends its wait."""
        with self._waiting_for(kind, owner, work, key) as task:
            result: T = await asyncio.wrap_future(task.result)
            return result

    def progress(self, owner: str) -> dict[Kind, Progress]:
        """Returns how far an owner's work has come, by kind: the oldest task that is under way, or else in line."""
        with self._lock:
            awaited = [(task.kind, task.progress) for task in self._tasks.values() if owner in task.waiters]
        found: dict[Kind, Progress] = {}
        for kind, progress in awaited:
            if progress and (kind not in found or (_is_in_line(found[kind]) and not _is_in_line(progress))):
                found[kind] = progress
        return found

    @property
    def is_idle(self) -> bool:
        return not self._tasks

    @contextmanager
    def _waiting_for(self, kind: Kind, owner: str, work: Callable[[], Any], key: Hashable) -> Iterator[_Task]:
        """Joins the task with this key, or starts it. The last waiter to leave stops it."""
        is_shared = key is not None
        key = (kind, key) if is_shared else object()
        with self._lock:
            task = self._tasks.get(key) or self._start(_Task(kind, owner, work, key))
            task.waiters.append(owner)
            task.stopped.clear()
        try:
            yield task
        finally:
            with self._lock:
                task.waiters.remove(owner)
            if is_shared and not task.result.done():
                timer = threading.Timer(_LINGER_SECONDS, self._stop_if_unwanted, [task])
                timer.daemon = True
                timer.start()
            else:
                self._stop_if_unwanted(task)

    def _start(self, task: _Task) -> _Task:
        own = sum(other.owner == task.owner for other in self._tasks.values())
        if own >= _MAX_OWN_TASKS or len(self._tasks) >= _MAX_TASKS:
            raise Busy("Too much work is waiting on this server. Try again in a moment.")
        task.result.set_running_or_notify_cancel()  # so that a cancelled coroutine does not cancel it for the others
        threading.Thread(target=self._perform, args=(task,), name=task.kind, daemon=True).start()
        self._tasks[task.key] = task
        return task

    def _stop_if_unwanted(self, task: _Task) -> None:
        with self._lock:
            if not task.waiters:
                task.stopped.set()

    def _perform(self, task: _Task) -> None:
        """Runs a task in its thread. Work that was stopped, and then asked for again, starts over."""
        stop_flag.set(task.stopped)
        while True:
            result, error = None, None
            try:
                result = self._in_slot(task)
            except Exception as raised:
                error = raised
            with self._lock:
                if not (isinstance(error, Abandoned) and task.waiters):
                    del self._tasks[task.key]
                    break
        if error:
            task.result.set_exception(error)
        else:
            task.result.set_result(result)

    def _in_slot(self, task: _Task) -> Any:
        """Waits for one of the kind's slots, and does the work in it."""

        def report(progress: Progress) -> None:
            task.progress = progress

        def waiting(position: int) -> None:
            report(Progress(f"{_IN_LINE} {position} in line"))

        progress_sink.set(report)
        with self._queues[task.kind].hold(task.owner, waiting, task.stopped):
            task.progress = None
            return task.work()
