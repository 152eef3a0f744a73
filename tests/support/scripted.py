"""A backend for timing and failure cases. It writes what it is told, and needs no torch and no checkpoint."""

import math
import queue
import threading
import time
from collections import Counter, defaultdict, deque

from backends.items import Grid, Item, VideoDefaults, timed_pictures
from backends.planning.budget import CPU_BUDGET
from backends.planning.planner import Planner
from backends.protocol import Rendered
from media import stills
from media.stills import SizeLimits
from messages import events
from messages.errors import ModelError
from messages.options import Capabilities
from messages.parts import Text
from messages.units import short_name

TILE, TILE_TOKENS = 512, 64


class Script:
    """Put strings to be written, events to be passed on, or an exception to be raised. None ends the reply."""

    def __init__(self):
        self.steps = queue.Queue()
        self.asked = []
        self.about = defaultdict(deque)
        self.loads = []
        self.may_load = threading.Event()
        self.may_load.set()
        self.closed = threading.Event()
        self.warming = None
        """The draft that is being warmed. That never ends by itself."""

    def write(self, *steps):
        for step in steps:
            self.steps.put(step)

    def reply(self, text):
        self.write(text, None)

    def reply_about(self, **replies):
        """Queues replies by a word in a question or its file's name, for turns that race each other to the model."""
        for word, texts in replies.items():
            self.about[word].extend([texts] if isinstance(texts, str) else texts)

    def open(self, name, settings):
        return Scripted(name, self, settings.context or 8192)

    def steps_for(self, messages):
        """The steps of one reply, with a heartbeat whenever there is none to take."""
        for word, texts in self.about.items():
            if texts and word in messages[-1].words:
                self.reply(texts.popleft())
                break
        while True:
            try:
                yield self.steps.get(timeout=0.05)
            except queue.Empty:
                yield ""


class Echo(Script):
    """Says each question back, five times and a word at a time."""

    def steps_for(self, messages):
        for word in messages[-1].text.split() * 5:
            time.sleep(0.005)
            yield f"{word} "
        yield None


class Tiling:
    """The inputs of a model that takes a token for each byte of text, and cuts pictures into up to 4x4 tiles."""

    video, max_sound_seconds, hears_in_video = VideoDefaults(), 30.0, False

    def __init__(self, name, context):
        self.name, self.capabilities = short_name(name), Capabilities(context)

    def size_limits(self, sizing):
        return SizeLimits((TILE if sizing.smallest else 4 * TILE) ** 2)

    def grids(self, item):
        size, sizing = item.stills[0].canvas, item.sizing
        tiles = 1 if sizing.smallest else 4 if sizing.detail == "high" else min(math.ceil(max(size) / TILE), 4)
        columns, rows = (math.ceil(tiles * side / max(size)) for side in size)
        return [Grid((columns * TILE, rows * TILE), rows, columns, overview=tiles > 1)]

    def pixels(self, item, index):
        return stills.load(item.stills[index]).resize(self.grids(item)[index].size)

    def tokens(self, piece):
        if isinstance(piece, str):
            return len(piece.encode())
        [grid] = self.grids(piece)
        return TILE_TOKENS * (grid.rows * grid.columns + grid.overview)

    def video_pieces(self, part, runs, sizing):
        return timed_pictures(part, runs, sizing)


class Scripted:
    """A model's name says how it loads: "broken" and "crashing" fail to, and "large" fits beside no other."""

    def __init__(self, name, script, context):
        self.name, self.script, self.weights = name, script, self
        self.base, self.revision, self.repositories = self, "", {name}
        self.weight_bytes, self.peak_bytes = Counter(), Counter()
        self._inputs = Tiling(name, context)
        self.capabilities = self._inputs.capabilities
        self.planner = Planner(self._inputs, CPU_BUDGET.within(context, None))

    def share(self, bases):
        pass

    def fetch(self, report):
        pass

    def load(self, report, keep_loaded=()):
        report(events.Progress(f"Loading {self.name}", 0.4))
        self.script.may_load.wait()
        if "broken" in self.name:
            raise ModelError(f"{self.name} is incomplete.")
        if "crashing" in self.name:
            raise KeyError("a bug")
        self.script.loads.append(self.name)
        return "make-believe"

    def fits(self, keep_loaded):
        return "large" not in self.name

    def make_room(self, keep_loaded):
        pass

    def clear_caches(self):
        pass

    def unload(self):
        self.script.loads.append(f"-{self.name}")

    def warm(self, messages, options):
        self.script.warming = messages[-1]
        try:
            while True:
                yield events.Progress("Looking")
                time.sleep(0.02)
        finally:
            self.script.warming = None

    def unavailable_reason(self):
        return None

    def render(self, messages, options):
        pieces = []
        for message in messages:
            plans = iter(self.planner.plan(message))
            pieces.append(f"{message.role.title()}: ")
            for part in message.parts:
                pieces += [part.text] if isinstance(part, Text) else next(plans).pieces
            pieces.append("\n")
        pieces.append(f"Assistant: {options.prefill}")
        prompt = "".join("<image>" if isinstance(piece, Item) else piece for piece in pieces)
        tokens = sum(map(self._inputs.tokens, pieces)) + self.planner.refused_tokens(messages)
        return Rendered([], prompt, [], tokens)

    def stream(self, messages, options):
        script, rendered = self.script, self.render(messages, options)
        script.asked.append((messages, options))
        script.closed.clear()
        usage, timings = events.Usage(rendered.tokens, 0, 7), events.Timings(0.25, 1.0, 8.0)
        try:
            yield events.Shown(tuple(seen for one in messages for seen in self.planner.seen(one)), rendered.prompt)
            yield events.UsageUpdate(usage, timings)
            for step in script.steps_for(messages):
                if step is None:
                    yield events.Finished("stop", usage, timings)
                    return
                if isinstance(step, Exception):
                    raise step
                if step:
                    yield events.TextDelta(step) if isinstance(step, str) else step
                if isinstance(step, events.Ending):
                    return
                yield events.UsageUpdate(usage, timings)
        finally:
            script.closed.set()
