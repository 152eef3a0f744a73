"""A crowd on 127.0.0.1: API callers on the real model, then page visitors on a scripted one. Exits 1 on any fault."""

import io
import json
import random
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import psutil

from benchmarks import contenders, report
from tests.support import tiny
from tests.support.caller import API, Caller
from tests.support.client import client, image, question, streamed_text
from tests.support.files import pattern
from tests.support.server import free_port, serving

CALLERS, VISITORS, TURNS, ROUNDS = 16, 100, 1000, 2


@contextmanager
def watching(address: str) -> Iterator[list[float]]:
    """How long each call to /healthz took."""
    waits, done = [], threading.Event()

    def watch() -> None:
        with httpx.Client(timeout=60) as probe:
            while not done.wait(0.2):
                began = time.perf_counter()
                is_up = probe.get(f"{address}healthz").is_success
                waits.append(time.perf_counter() - began if is_up else float("inf"))

    (watcher := threading.Thread(target=watch)).start()
    yield waits
    done.set()
    watcher.join()


def at_rest(process: int) -> tuple[int, float]:
    time.sleep(12)  # idle worker threads end after ten seconds, when one is next asked for
    return psutil.Process(process).num_threads(), report.memory(process, "VmRSS")


def api_callers(folder: Path) -> list[object]:
    """Each has its own number to give back. Every third hangs up: in the line, or after its first token."""
    pattern((320, 240), 0).save(picture := folder / "picture.png")
    with contenders.peekchat("--cache-mb", "200") as server, watching(server.address) as waits:

        def call(number: int) -> str:
            asked = [question(image(picture), f"The code is {number}. What is the code?")]
            create = client(server.address).chat.completions.create
            if number % 3:
                text = streamed_text(create(model="", messages=asked, stream=True, max_tokens=24))
                return "right" if re.findall(r"\d{4}", text)[:1] == [str(number)] else f"WRONG: {text!r}"
            asked = [question("Write a very long story.")]
            try:
                with create(
                    model="", messages=asked, stream=True, max_tokens=4000, timeout=0.5 if number % 2 else 600
                ) as stream:
                    next(stream)
            except Exception as error:
                assert "timed out" in str(error), error
            return "hung up"

        outcomes, rests = Counter[str](), []
        for first in range(4000, 4000 + 100 * ROUNDS, 100):
            with ThreadPoolExecutor(CALLERS) as pool:
                outcomes.update(pool.map(call, range(first, first + CALLERS)))
            rests.append(at_rest(server.process))
    return [f"{CALLERS} API callers, twice", dict(outcomes), max(waits), *zip(*rests, strict=True)]


def visit(address: str, name: str, turns: int) -> Counter[str]:
    chance, outcomes, conversation, sent = random.Random(name), Counter[str](), None, []
    with closing(Caller(address)) as me:
        follow = me.events()["follow"]
        for turn in range(turns):
            files, words = [], f"<{name}.{turn}>"
            if chance.random() < 0.3:
                pattern((200, 150), chance.randrange(10**6)).save(data := io.BytesIO(), "JPEG")
                files.append(me.post(f"{API}/media?name=a.jpg", content=data.getvalue()).json()["id"])
            while (answer := me.say(words, *files, conversation=conversation)).status_code == 429:
                outcomes["told to wait"] += 1
                time.sleep(answer.json()["retryAfter"] * (1 + 3 * chance.random()))
            conversation, mishap = (
                answer.json()["result"]["conversation"],
                chance.choice(["stop", "reload", *[None] * 6]),
            )
            sent.append((words, mishap))
            for session in (f"{turn}", f"{turn} again")[: 2 if mishap == "reload" else 1]:
                me.join(follow, session, conversation=conversation, ticket=turn)
                with closing(me.listen(session)) as messages:
                    for count, message in enumerate(messages):
                        if set(re.findall(r"&lt;(\w+)\.", json.dumps(message))) - {name}:
                            outcomes["WRONG"] += 1
                        if count == 2 and mishap == "stop":
                            me.call("stop", conversation=conversation)
                        if count == 2 and mishap == "reload" and "again" not in session:
                            me.get("")
                            break
        stored = me.finished(conversation)["messages"]
        for (words, mishap), reply in zip(sent, stored[1::2], strict=True):
            status = re.search('data-status="(\\w+)"', reply["html"])[1]
            is_whole = status == "stop" and reply["html"].count(f"&lt;{words[1:-1]}&gt;") == 2 * 5  # shown, and to copy
            outcomes["right" if is_whole else "stopped" if (status, mishap) == ("stopped", "stop") else "LOST"] += 1
    return outcomes


def page_visitors(folder: Path) -> list[object]:
    port = free_port()
    command = [sys.executable, str(Path(__file__).parents[1] / "tests" / "support" / "echoing.py")]
    options = [
        "--model",
        tiny.make("smolvlm", folder / "model"),
        "--public-url",
        f"http://127.0.0.1:{port}",
        "--total-turns-per-minute",
        0,
    ]
    with serving(folder, *options, command=command, port=port) as (address, process), watching(address) as waits:
        outcomes, rests = Counter[str](), []
        for round in range(ROUNDS):
            with ThreadPoolExecutor(VISITORS) as pool:
                for found in pool.map(
                    lambda name: visit(address, name, TURNS // VISITORS // ROUNDS),
                    [f"v{round}x{one}" for one in range(VISITORS)],
                ):
                    outcomes += found
            rests.append(at_rest(process.pid))
    return [f"{VISITORS} page visitors at once, {TURNS} turns", dict(outcomes), max(waits), *zip(*rests, strict=True)]


def main() -> int:
    print(report.machine())
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            part(Path(folder))
            for part in (api_callers, page_visitors)
            if part.__name__ in sys.argv or len(sys.argv) == 1
        ]
    shown = [[*row[:3], "{}, {}".format(*row[3]), "{:.2f}, {:.2f}".format(*row[4])] for row in rows]
    report.table(["", "outcomes", "slowest /healthz, s", "threads: halfway, end", "GB: halfway, end"], shown)
    return int(any(re.search("WRONG|LOST", str(row[1])) or row[2] > 1 for row in rows))


if __name__ == "__main__":
    sys.exit(main())
