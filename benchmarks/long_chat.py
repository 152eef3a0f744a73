"""What a chat's length costs, and what warming saves: through the API, and on the page in Chromium."""

import queue
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import Browser, expect, sync_playwright

from benchmarks import contenders, material, report
from tests.support.browser import Tab, launch
from tests.support.files import pattern
from tests.support.server import serving
from tests.support.web import mock_server

REPEATS = 3
FOLLOW_UPS = (
    "Tell me more about the colours in it.",
    "What else can you say about its shapes?",
    "Is it light or dark, and why do you say so?",
)
UPDATES = 60


def pictures(folder: Path, first_seed: int) -> list[Path]:
    paths = [folder / f"{seed}.png" for seed in range(first_seed, first_seed + 10)]
    for seed, path in enumerate(paths, first_seed):
        pattern((512, 384), seed).save(path)
    return paths


def turn_of(number: int, files: list[Path]) -> tuple[Path | None, str]:
    """A picture in every fourth turn, from the first."""
    return (files[number // 4], "Describe this picture.") if number % 4 == 1 else (None, FOLLOW_UPS[number % 3])


def through_the_api(server: contenders.Contender, files: list[Path]) -> list[object]:
    turns, waits = [], {}
    for number in range(1, 41):
        if number in (2, 40):
            waits[number] = statistics.median(
                server.ask([*turns, (None, words)], 2).first_token for words in FOLLOW_UPS
            )
        reply = server.ask([*turns, turn := turn_of(number, files)], 32)
        turns += [turn, (None, reply.text)]
    return [
        f"first token, API: turn 2 and turn 40 ({reply.prompt_tokens} tokens), s",
        waits[2],
        waits[40],
        waits[40] / waits[2],
    ]


def first_token(tab: Tab, *parts: object) -> float:
    """From Enter to the first text on the screen, by the page's own clock."""
    tab.write(*parts)
    tab.page.evaluate("""() => {
        const log = document.querySelector("#transcript"), count = log.children.length;
        window.waited = new Promise((resolve) => document.addEventListener("keydown", ({ timeStamp }) => {
            const watcher = new MutationObserver(() => {
                if (!log.children[count + 1]?.querySelector(".body").textContent.trim()) return;
                watcher.disconnect();
                resolve(performance.now() - timeStamp);
            });
            watcher.observe(log, { subtree: true, childList: true, characterData: true });
        }, { once: true, capture: true }));
    }""")
    tab.page.keyboard.press("Enter")
    seconds = tab.page.evaluate("window.waited") / 1000
    tab.finished()
    return seconds


def on_the_page(tab: Tab, files: list[Path]) -> list[object]:
    waits = [first_token(tab, *filter(None, turn_of(number, files))) for number in range(1, 41)]
    early, late = statistics.median(waits[1:4]), statistics.median(waits[37:])
    return ["first token, page: turns 2 to 4 and 38 to 40, s", early, late, late / early]


def warming(browser: Browser, address: str, files: list[Path]) -> list[object]:
    cold, warm = [], []
    for file, other in zip(files[:REPEATS], files[REPEATS:], strict=False):
        cold.append(first_token(Tab(browser, address), file, "Describe this picture."))
        tab = Tab(browser, address)
        tab.write(other)
        tab.page.wait_for_timeout(cold[-1] * 1000)
        warm.append(first_token(tab, "Describe this picture."))
    cold_wait, warm_wait = statistics.median(cold), statistics.median(warm)
    return ["first token of a photo, page: after a pause and with none, s", warm_wait, cold_wait, cold_wait / warm_wait]


def streaming_cost(browser: Browser, folder: Path, file: Path) -> list[list[object]]:
    """Processor time for each update, with an engine that writes a word when it is told to."""
    words: queue.Queue[str | None] = queue.Queue()

    def answer(exchange) -> None:
        while word := words.get():
            exchange.chunks(word)
        exchange.chunks(None)

    with mock_server() as engine:
        engine.routes = {"/v1/models": lambda it: it.answer({"data": [{"id": "m"}]}), "/v1/chat/completions": answer}
        with serving(folder, "--remote", engine.url) as (address, process):
            tab, costs = Tab(browser, address), {}
            meter = tab.context.new_cdp_session(tab.page)
            meter.send("Performance.enable", {"timeDomain": "threadTicks"})

            def spent() -> tuple[float, float]:
                metrics = {one["name"]: one["value"] for one in meter.send("Performance.getMetrics")["metrics"]}
                return sum(psutil.Process(process.pid).cpu_times()[:2]), metrics["TaskDuration"]

            for turn in range(1, 151):
                tab.send(*([file] if turn % 4 == 1 else []), "And then?")
                words.put("Some **words**, and\n\n- a list\n- of two\n\n")
                if turn in (5, 150):
                    expect(tab.reply).to_contain_text("of two")
                    tab.page.wait_for_timeout(2000)
                    before = spent()
                    for _ in range(UPDATES):
                        words.put("word ")
                        time.sleep(0.15)
                    costs[turn] = [
                        (after - start) / UPDATES * 1000 for start, after in zip(before, spent(), strict=True)
                    ]
                words.put(None)
                tab.finished()
    return [
        [f"each streamed update, {where}: 10 and 300 messages, ms", few, many, many / few]
        for where, few, many in zip(("server", "browser"), costs[5], costs[150], strict=True)
    ]


def main() -> None:
    print(report.machine(), material.MODEL)
    expect.set_options(timeout=120_000)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        with contenders.peekchat("--max-tokens", "32") as server:
            rows = [through_the_api(server, pictures(folder, 0))]
            browser = launch(playwright)
            rows.append(on_the_page(Tab(browser, server.address), pictures(folder, 10)))
            rows.append(warming(browser, server.address, pictures(folder, 20)))
        rows += streaming_cost(launch(playwright), folder, folder / "0.png")
    report.table(["", "", "", "ratio"], rows)


if __name__ == "__main__":
    main()
