"""Finds the boxes and points in a reply, and puts them in the original picture's pixels."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from messages.options import Grounding
from messages.seen import Mark, Seen, Shot

_NUMBER = r"-?\d{1,6}(?:\.\d+)?"
_TAGGED = re.compile(
    r"(?:<ref>|<\|object_ref_start\|>|<phrase>)(?P<label>[^<]*)"
    r"|(?:<box>|<point>|<\|box_start\|>)(?P<numbers>[^<]*)<"
    r"|<patch_index_(?P<first>\d{1,4})>\s*<patch_index_(?P<last>\d{1,4})>"
    r"|(?P<json>\{[^{}]*\})"
)
_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"]
_NOUN = "(?:image|picture|photo|screenshot)"
_MENTION = re.compile(
    rf"\b{_NOUN}(?:_id)?\W{{0,3}}(?P<number>\d{{1,2}})\b|\b(?P<ordinal>{'|'.join(_ORDINALS)}) {_NOUN}"
    r"|\bpage\W{0,3}(?P<page>\d{1,4})\b",
    re.IGNORECASE,
)
_PATCHES = 32


@dataclass(frozen=True, slots=True)
class _Found:
    label: str
    numbers: tuple[float, ...]
    end: int
    """Where in the reply it ends."""


def find_marks(reply: str, question: str, space: Grounding, seen: Sequence[Seen]) -> tuple[Mark, ...]:
    """`seen` is for the latest message that has pictures.

    No family's syntax says which picture is meant. A mark goes on the one last named before it, in the reply or
    else in the question ("the second image", "page 3", a file name), and otherwise on the last picture.
    """
    shots = [(one, shot) for one in seen for shot in one.shots if shot.time is None]
    if not shots:
        return ()
    marks = []
    for found in _scan(reply):
        one, shot = _named(reply[: found.end], shots) or _named(question, shots) or shots[-1]
        marks.append(_place(found, space, one, shot))
    return tuple(marks)


def _scan(reply: str) -> Iterator[_Found]:
    label = ""
    for match in _TAGGED.finditer(reply):
        if match["label"] is not None:
            label = match["label"].strip()
        elif match["numbers"] is not None:
            numbers = tuple(map(float, re.findall(_NUMBER, match["numbers"])))
            if len(numbers) in (2, 4):
                yield _Found(label, numbers, match.end())
        elif match["first"]:
            yield _Found(label, _patch_box(int(match["first"]), int(match["last"])), match.end())
        else:
            yield from _from_json(match["json"], match.end())


def _from_json(text: str, end: int) -> Iterator[_Found]:
    """Objects are read one by one, so a list that was cut short still gives its whole entries."""
    try:
        entry = json.loads(text, strict=False)
    except ValueError:
        return
    for key, count in (("bbox_2d", 4), ("point_2d", 2)):
        numbers = entry.get(key)
        if isinstance(numbers, list) and len(numbers) == count and all(re.fullmatch(_NUMBER, str(n)) for n in numbers):
            yield _Found(str(entry.get("label") or entry.get("text_content") or ""), tuple(map(float, numbers)), end)


def _patch_box(first: int, last: int) -> tuple[float, ...]:
    """Kosmos-2 names two cells of a grid: the box joins their centres, or their outer edges if they are in line."""
    (top, left), (bottom, right) = divmod(first, _PATCHES), divmod(last, _PATCHES)
    if top == bottom or left == right:
        return left, top, right + 1, bottom + 1
    return left + 0.5, top + 0.5, right + 0.5, bottom + 0.5


def _named(text: str, shots: list[tuple[Seen, Shot]]) -> tuple[Seen, Shot] | None:
    mentions = [(text.rfind(one.name), (one, shot)) for one, shot in shots if one.name in text]
    for match in _MENTION.finditer(text):
        if match["page"]:
            mentions += [(match.start(), pair) for pair in shots if pair[1].page == int(match["page"])]
            continue
        number = int(match["number"]) if match["number"] else _ORDINALS.index(match["ordinal"].lower()) + 1
        if 1 <= number <= len(shots):
            mentions.append((match.start(), shots[number - 1]))
    return max(mentions, key=lambda mention: mention[0])[1] if mentions else None


def _place(found: _Found, space: Grounding, seen: Seen, shot: Shot) -> Mark:
    extents = {"unit": (1, 1), "thousandths": (1000, 1000), "patches": (_PATCHES, _PATCHES), "pixels": shot.received}
    spans = [shot.region[axis + 2] - shot.region[axis] for axis in (0, 1)]
    whole = [round(shot.source[axis] / spans[axis]) for axis in (0, 1)] if shot.page else [seen.width, seen.height]
    pixels = []
    for index, number in enumerate(found.numbers):
        axis = index % 2
        fraction = shot.region[axis] + spans[axis] * min(max(number / extents[space][axis], 0), 1)
        pixels.append(round(min(fraction, 1) * whole[axis]))
    if len(pixels) == 4:
        pixels[::2], pixels[1::2] = sorted(pixels[::2]), sorted(pixels[1::2])
    return Mark(found.label, tuple(pixels), seen.name, (whole[0], whole[1]), seen.attachment, shot.page)


def marks_as_json(marks: Sequence[Mark]) -> list[dict[str, object]]:
    return [
        {
            "label": mark.label,
            "box" if len(mark.pixels) == 4 else "point": list(mark.pixels),
            "file": mark.name,
            "page": mark.page,
            "width": mark.size[0],
            "height": mark.size[1],
        }
        for mark in marks
    ]
