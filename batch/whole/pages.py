"""Turns every page of a document into Markdown. A page's own words are never lost to a model's reading of it."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from batch.whole import layers
from batch.whole.asking import EMPTY, Answer, Asker, Length, Question
from batch.whole.contents import Contents, read_contents
from batch.whole.work import Reading, Result
from messages.errors import PeekError
from messages.parts import Attachment, Region, Text
from messages.units import number_ranges
from prompts import ocr
from prompts.containment import contained

_READ_PAGE = "Convert the full text of this page to Markdown."
"""With any more instructions, the smallest models give only the page's title."""
_READ_FIGURE = "Convert each picture to Markdown text. If it has no text, describe it briefly."
_LENGTH = Length(4096)
_NO_TEXT = "It has no usable text layer, so only a model can read it."


@dataclass(frozen=True, slots=True)
class _Page:
    """A page, and what the model is to read of it."""

    contents: Contents
    regions: tuple[Region, ...]
    is_read_whole: bool
    """Whether the regions make up the page. Otherwise they are its figures."""


def transcribe_pages(asker: Asker) -> Result:
    """Returns the pages in order, each under its number. One that is not whole is marked, and named as a problem."""
    order = asker.work.order
    file, unit = order.file, order.file.unit
    pages = [_planned(contents, order.reading) for contents in read_contents(asker.work)]
    answers = _read(asker, [page for page in pages if page.regions])
    sections, faulty, has_text = [], defaultdict[str, list[int]](list), False
    for page in pages:
        number = page.contents.number
        text, fault = _text(file, page, answers.get(number, [])), _fault(page, answers.get(number, []))
        mark = f"> **{'Incomplete' if text else 'Not transcribed'}.** {contained(fault)}" if fault else ""
        body = "\n\n".join(filter(None, (text, _unread_pictures(page), mark))) or f"*This {unit} is blank.*"
        sections.append(f"## {unit.title()} {number}\n\n{body}\n")
        has_text |= bool(text)
        if fault:
            faulty[fault].append(number)
    problems = [asker.with_advice(f"{_listed(unit, numbers)}: {fault}") for fault, numbers in faulty.items()]
    if problems and not has_text:
        raise PeekError(f"Nothing of {file.name} could be transcribed. {problems[0]}")
    return Result({".md": "\n".join(sections)}, tuple(problems))


def _unread_pictures(page: _Page) -> str:
    """Returns a line that stands for the pictures that no model was shown."""
    contents = page.contents
    count = 0 if page.is_read_whole else contents.small_figures + (0 if page.regions else len(contents.figures))
    return f"*Not transcribed: {'a picture' if count == 1 else f'{count} pictures'}.*" if count else ""


def _planned(contents: Contents, reading: Reading) -> _Page:
    is_read_whole = bool(contents.slices) and (reading == "model" or not contents.words.is_complete)
    regions = contents.slices if is_read_whole else contents.figures
    return _Page(contents, () if reading == "text" else regions, is_read_whole)


def _read(asker: Asker, pages: list[_Page]) -> dict[int, list[Answer]]:
    """Has the model read these pages. Returns an answer for each region, by the page's number."""
    if not pages:
        return {}
    if asker.backend.capabilities.sees:
        questions = [[_question(asker, page, region) for region in page.regions] for page in pages]
        answers = asker.ask("Transcribing", asker.work.order.file.unit, questions, _LENGTH)
        if asker.backend.capabilities.ocr:
            answers = [[_from_ocr(answer, page) for answer in row] for page, row in zip(pages, answers, strict=True)]
    else:
        answers = [[Answer(error=f"{asker.name} cannot see. Choose a model that can.")] for _ in pages]
    return {page.contents.number: found for page, found in zip(pages, answers, strict=True)}


def _from_ocr(answer: Answer, page: _Page) -> Answer:
    """Rewrites an OCR model's answer as Markdown. It describes no picture, so a figure may rightly give nothing."""
    error = "" if answer.error.endswith(EMPTY) and not page.is_read_whole else answer.error
    text = ocr.as_markdown(answer.text)
    return replace(answer, text=text if text or error else "*The model found no text.*", error=error)


def _question(asker: Asker, page: _Page, region: Region) -> Question:
    """Asks for a region's text. A crop leaves the text layer out, so a whole page that has one goes without a crop."""
    is_guided = page.is_read_whole and len(page.regions) == 1 and page.contents.words.text
    number = str(page.contents.number) if asker.work.order.file.kind == "document" else ""
    picture = asker.media(pages=number, crop=None if is_guided else region)
    if own := asker.backend.capabilities.ocr:
        return picture, Text(own.page if page.is_read_whole else own.figure)
    return picture, Text(_READ_PAGE if page.is_read_whole else _READ_FIGURE)


def _text(file: Attachment, page: _Page, answers: list[Answer]) -> str:
    """Returns a page's Markdown, from its own words and from what the model read."""
    words = page.contents.words
    own = _own_text(file, words.text)
    label = rf"[#* ]*{file.unit} \d+ of {re.escape(file.name)}[:* ]*"
    echo = re.compile("|".join([label, re.escape(_READ_PAGE), re.escape(_READ_FIGURE)]), re.IGNORECASE)
    texts = (echo.sub("", answer.text).strip() for answer in answers)  # small models repeat what they were sent
    read = layers.joined([contained(text) for text in texts if text])
    if not read:
        return own
    if not page.is_read_whole:
        return _followed(own, "The model's reading of the pictures", layers.lacking(words.text, read))
    missed = layers.lacking(read, words.text)
    if words.is_complete and len(layers.letters(missed)) > len(layers.letters(words.text)) / 2:
        more = layers.lacking(words.text, read) if page.contents.figures else ""
        why = "*This is the page's text layer, as the model missed most of it.*"
        return _followed(f"{why}\n\n{own}", "The model's reading", more)
    return _followed(read, "Also in the page's text layer", layers.as_markdown(missed))


def _own_text(file: Attachment, text: str) -> str:
    """Returns a page's own text as Markdown. That of a Word or PowerPoint file already is."""
    if file.unit == "sheet":
        return layers.sheet_as_markdown(text)
    return contained(text) if file.is_office else layers.as_markdown(text)


def _followed(text: str, caption: str, more: str) -> str:
    return f"{text}\n\n*{caption}:*\n\n{contained(more)}".strip() if more else text


def _fault(page: _Page, answers: list[Answer]) -> str:
    """Says why a page is not whole, or returns nothing if it is."""
    if page.contents.error:
        return page.contents.error
    if page.is_read_whole and not answers and not page.contents.words.is_complete:
        return _NO_TEXT
    return next((answer.error for answer in answers if answer.error), "")


def _listed(unit: str, numbers: list[int]) -> str:
    return f"{unit.title()}{'s' if len(numbers) > 1 else ''} {number_ranges(numbers)}"
