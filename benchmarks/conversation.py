"""Four turns about two pictures, on peekchat, llama.cpp and the stock recipe, each with its own defaults."""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks import contenders, material, report
from tests.support.files import EXAMPLES

TOKENS = 64
TURNS = ("small photo", "follow-up", "large picture", "last follow-up")
# What, against whom, and how many times better peekchat is to be, with AVX-512 and with AVX2 alone.
TARGETS = (
    ("whole", "stock", 5, 5),
    ("whole", "llama.cpp", 3.2, 2.6),
    ("large picture", "llama.cpp", 2, 1.4),
    ("last follow-up", "llama.cpp", 1.5, 1.5),
    ("tokens/s", "llama.cpp", 0.9, 0.9),
    ("tokens/s, no picture", "llama.cpp", 0.9, 0.9),
    ("peak GB", "stock", 1, 1),
    ("peak GB", "llama.cpp", 1 / 1.65, 1 / 1.4),
)
BF16_TARGETS = {("whole", "stock"): 12, ("last follow-up", "llama.cpp"): 3}
"""The targets that are higher with avx512_bf16."""


def hold(name: str, contender: contenders.Contender, large: Path) -> dict[str, float | None]:
    asked = [
        (EXAMPLES / "cat.jpg", "Describe this picture in detail."),
        (None, "Write a long story about it."),
        (large, "Describe this picture in detail."),
        (None, "Write a long story about it."),
    ]
    turns, replies = [], []
    for turn in asked:
        replies.append(contender.ask([*turns, turn], TOKENS))
        turns += [turn, (None, replies[-1].text)]
    rate = sum(one.tokens - 1 for one in replies) / sum(one.decoding for one in replies)
    waits = [one.first_token for one in replies]
    found = dict(zip(TURNS, waits, strict=True)) | {"tokens/s": rate, "whole": sum(waits) + len(asked) * TOKENS / rate}
    found |= {"peak GB": report.memory(contender.process), "start-up": contender.start_up}
    # The others' conversations are longer in tokens, which slows their decoding. This one is the same for all.
    plain = [contender.ask([(None, f"Write a long story about a {one}.")], TOKENS) for one in ("fox", "ship", "king")]
    found["tokens/s, no picture"] = sum(one.tokens - 1 for one in plain) / sum(one.decoding for one in plain)
    # llama.cpp would cut each frame into 13 tiles.
    video = [(EXAMPLES / "launch-pad.mp4", "Describe this video.")]
    found["video"] = None if name == "llama.cpp" else contender.ask(video, 8).first_token
    print(
        name,
        "prompts:",
        *(one.prompt_tokens for one in replies),
        "replies:",
        *(one.tokens for one in replies),
        flush=True,
    )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-stock", action="store_true", help="leave out the slowest contender")
    starters = {"peekchat": contenders.peekchat, "llama.cpp": contenders.llama_cpp, "stock": contenders.stock}
    # There and back, so that a machine that drifts favours neither.
    order = ["peekchat", "llama.cpp", *([] if parser.parse_args().no_stock else ["stock"]), "llama.cpp", "peekchat"]
    contenders.llama_cpp_command()
    print(report.machine())
    runs: dict[str, list[dict[str, float | None]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        large = material.collage(Path(folder) / "collage.jpeg")
        for name in order:
            with starters[name]() as contender:
                runs.setdefault(name, []).append(hold(name, contender, large))
    means = {
        name: {what: own[0][what] and statistics.mean(run[what] for run in own) for what in own[0]}
        for name, own in runs.items()
    }
    report.table(["", *means["peekchat"]], ([name, *found.values()] for name, found in means.items()))
    rows = []
    for what, peer, *targets in (target for target in TARGETS if target[1] in means):
        ratio = (means[peer][what] / means["peekchat"][what]) ** (-1 if what.startswith("tokens/s") else 1)
        target = targets[0 if report.processor_has("avx512bw") else 1]
        if report.processor_has("avx512_bf16"):
            target = BF16_TARGETS.get((what, peer), target)
        rows.append([f"{what}, against {peer}", ratio, target, "met" if ratio >= target else "MISSED"])
    report.table(["", "times better", "target", ""], rows)


if __name__ == "__main__":
    main()
