"""Questions with known answers, beside the stock recipe, and how far `auto` precision is from fp32."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks import contenders, material, report
from tests.support.files import EXAMPLES, media, user

Question = tuple[str, Path, str, tuple[str, ...]]
"""Its kind, the file, the words, and the words of which a right answer holds one."""


def questions(folder: Path) -> Iterator[Question]:
    for size, type_size in [((400, 260), 13), ((900, 600), 14), ((1920, 1080), 16)]:
        path = folder / f"screen-{size[0]}.png"
        for label, value in material.screenshot(path, size, type_size).items():
            yield "small print", path, f"What is the {label.lower()}?", (value,)
    for name, words, right in [
        ("cat.jpg", "What animal is this?", ("cat",)),
        ("cat.jpg", "What colour are its eyes?", ("green", "yellow")),
        ("coffee.jpg", "What is in the cup?", ("coffee", "espresso")),
        ("coffee.jpg", "What lies on the saucer, next to the cup?", ("spoon",)),
        ("rocket.jpg", "What stands in the middle of the picture?", ("rocket",)),
        ("rocket.jpg", "What colour is the sky?", ("blue",)),
    ]:
        yield "photos", EXAMPLES / name, words, right
    things = {"cat.jpg": ("cat",), "coffee.jpg": ("coffee", "cup", "espresso"), "rocket.jpg": ("rocket", "launch")}
    for first, second in [("cat.jpg", "coffee.jpg"), ("coffee.jpg", "rocket.jpg"), ("rocket.jpg", "cat.jpg")]:
        path = material.clip(folder / f"{first}-{second}.mov", first, second)
        for when, name in [("start", first), ("end", second)]:
            yield (
                "order in a clip",
                path,
                f"What is shown at the {when} of the video? Answer with one word.",
                things[name],
            )


def score(name: str, contender: contenders.Contender, asked: list[Question]) -> Counter[str]:
    right = Counter[str]()
    for kind, file, words, answers in asked:
        text = contender.ask([(file, words)], 20).text
        right[kind] += (is_right := any(answer in text.lower() for answer in answers))
        if not is_right:
            print(f"{name} missed {file.name}, {words!r}: {text!r}", flush=True)
    return right


def divergences(folder: Path) -> None:
    from tests.support.running import Stock, divergence, loaded

    fast, exact, rows = loaded(material.MODEL, precision="auto"), Stock(material.MODEL), []
    for path, side in [(EXAMPLES / "cat.jpg", 512), (EXAMPLES / "receipt.png", 512), (folder / "screen-900.png", 1024)]:
        chat = [user(media(path), "Describe this picture in detail.")]
        rows.append([path.name, divergence(fast, exact, chat, 64, size={"longest_edge": side})])
    report.table(["", "KL divergence from fp32"], rows)


def main() -> None:
    print(report.machine())
    with tempfile.TemporaryDirectory() as folder:
        asked = list(questions(Path(folder)))
        counts, rows = Counter(kind for kind, *_ in asked), []
        for name, started in [("peekchat", contenders.peekchat()), ("stock", contenders.stock(timed=False))]:
            with started as contender:
                right = score(name, contender, asked)
            rows.append([name, *(f"{right[kind]} of {count}" for kind, count in counts.items())])
        report.table(["", *counts], rows)
        divergences(Path(folder))


if __name__ == "__main__":
    main()
