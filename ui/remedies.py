"""The buttons that do what a reply's notices and error advise. remedies.js carries them out.

A stored reply holds only the English sentences, so each button is found by the words of its advice.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from messages.conversation import Node
from messages.parts import Attachment, Media
from ui.language import gettext

_CHOOSE_PART = re.compile(
    r"so the question chose|points to no part|the model also gets|Choose the \w+ that matter|Name a page"
    r"|Ask about fewer at a time|(?:[Aa]sk for|send) fewer frames|takes only [\d,]+ frames? of"
)
_LOWER_DETAIL = re.compile(r"less detail|Lower the detail")


class Remedy(NamedTuple):
    """A button: its label, its `data-act`, the file that it is about, and the editor's field that it goes to."""

    label: str
    act: str
    file: str = ""
    field: str = ""


Remedies = tuple[tuple[Remedy, ...], ...]
"""The buttons of each of a reply's notices, and last those of its error."""


def remedies_for(node: Node, question: Node, files: Sequence[Media], *, is_last: bool) -> Remedies:
    """Returns a finished reply's buttons. `files` are those of all the messages before it."""
    reply = node.reply
    if not reply or reply.status == "running" or not (reply.notices or reply.error):
        return ()
    asked = question.message.media
    of_notices = [tuple(_buttons(notice, files, asked, is_last=is_last)) for notice in reply.notices]
    of_error = [*_buttons(reply.error, files, asked, is_last=is_last), Remedy(gettext("Try again"), "retry")]
    return (*of_notices, tuple(dict.fromkeys(of_error)))


def _buttons(text: str, files: Sequence[Media], asked: Sequence[Media], *, is_last: bool) -> Iterator[Remedy]:
    named = [part.attachment for part in reversed(files) if part.attachment.name in text]
    file = max(named, key=lambda one: len(one.name), default=None)
    advice = text.replace(file.name, "") if file else text
    divisible = {part.attachment for part in asked if part.attachment.kind in ("document", "video")}
    if file:
        yield from _for_file(advice, file)
    elif len(divisible) == 1 and "fewer frames, pages" in advice:
        yield from _for_file(advice, divisible.pop())
    concerned = [part for part in asked if part.attachment.width and file in (None, part.attachment)]
    if _LOWER_DETAIL.search(advice) and any(part.view.detail != "low" for part in concerned):
        yield Remedy(gettext("Lower the detail"), "lower-detail", file.id if file else "")
    if "Try again" in advice:
        yield Remedy(gettext("Try again"), "retry")
    if "Press Continue" in advice and is_last:
        yield Remedy(gettext("Continue"), "continue")


def _for_file(advice: str, file: Attachment) -> Iterator[Remedy]:
    is_about_sound = file.kind == "audio" or re.search(r"\b(?:sound|speech)\b", advice)
    if "Choose a region" in advice:
        yield Remedy(gettext("Choose a region"), "choose", file.id, "left")
    elif "Choose a range" in advice or (_CHOOSE_PART.search(advice) and file.duration and is_about_sound):
        yield Remedy(gettext("Choose a range"), "choose", file.id, "start")
    elif _CHOOSE_PART.search(advice) and file.kind == "video":
        yield Remedy(gettext("Choose frames"), "choose", file.id, "times")
    elif _CHOOSE_PART.search(advice) and file.kind == "document":
        labels = {"page": gettext("Choose pages"), "slide": gettext("Choose slides"), "sheet": gettext("Choose sheets")}
        yield Remedy(labels[file.unit], "choose", file.id, "pages")
    if "transcribe it" in advice:
        yield Remedy(gettext("Transcribe"), "transcribe", file.id)
