"""Chooses which pages of a document a model gets, and at what detail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from backends.items import InputSpec, Item, Piece, Sizing
from backends.planning import excerpts
from backends.planning.allowance import Allowance, Cost
from media import documents, stills
from media.page_words import PageWords
from media.views import page_numbers
from messages.parts import Attachment, Media, Pick

_CHOSEN_SHARE = 0.75
"""How much of the context chosen pages may take at full detail. The rest is for the question and the reply."""


@dataclass(frozen=True, slots=True)
class Page:
    """What a model gets of one page."""

    number: int
    words: PageWords
    pictures: tuple[Item, ...]
    """One picture, a tall page's slices from the top, or the pictures in an Office file's page."""
    pictures_left_out: int = 0
    is_cut: bool = False
    """Whether it has only the start of its text."""
    is_bare: bool = False
    """Whether it goes as its pictures alone, with no label."""
    withheld_text: str = ""
    """The text layer of a bare page."""

    def pieces(self, file: Attachment) -> list[Piece]:
        if self.is_bare:
            return list(self.pictures)
        unit = file.unit
        text = [f"\nText of {unit} {self.number}:\n{self.words.text}"] if self.words.text else []
        return [f"{unit.title()} {self.number} of {file.name}:\n", *self.pictures, *text, "\n\n"]


def choose_pages(spec: InputSpec, part: Media, sizing: Sizing, budget: int, max_pictures: float) -> list[Page]:
    """Returns the leading pages that the budget holds, and always at least one. Chosen pages ignore the budget."""
    numbers, file = page_numbers(part), part.attachment
    if len(numbers) > 1:
        sizing = replace(sizing, packing="several")
    is_chosen = part.view.pages.strip() and len(numbers) <= max_pictures
    words_of = cache(partial(_words, part))

    def pages(*, small: bool) -> Iterator[Page]:
        """Yields every page. With `small`, a page whose words are all in its text is pictured at low detail."""
        for number in numbers:
            words = words_of(number)
            page_sizing = replace(sizing, detail="low") if small and words.is_complete else sizing
            yield _page(spec, part, number, words, page_sizing, budget)

    may_shrink = sizing.detail == "auto" and not spec.capabilities.ocr
    if is_chosen:
        room = spec.capabilities.context * _CHOSEN_SHARE
        are_too_many = may_shrink and len(_fit(spec, file, pages(small=False), room, max_pictures)) < len(numbers)
        return _fit(spec, file, pages(small=are_too_many), float("inf"), max_pictures)
    kept = _fit(spec, file, pages(small=False), budget, max_pictures)
    if len(kept) < len(numbers) and may_shrink:
        # Where the text layer carries the words, more pages are worth more than sharper ones.
        kept = max(kept, _fit(spec, file, pages(small=True), budget, max_pictures), key=len)
    return kept


class PickedPages:
    """Prices the pages and passages that a question may pick of a document, and makes pages of those that it has."""

    def __init__(self, spec: InputSpec, part: Media, sizing: Sizing, budget: int, max_pictures: float) -> None:
        self._spec, self._part, self._sizing = spec, part, replace(sizing, packing="several")
        self._budget, self._max_pictures = budget, max_pictures
        self._words = cache(partial(_words, part))
        self._whole_page = cache(self._make_page)
        self.allowance = Allowance(Cost(budget, max_pictures), cache(self._price))

    def pages(self, picks: Sequence[Pick]) -> list[Page]:
        """Returns the pages in order. One that is picked by its passages has only those, and no picture."""
        pages = {pick.page: self._whole_page(pick.page, pick.is_small) for pick in picks if pick.what == "page"}
        for number in {pick.page for pick in picks if pick.what == "passage"}:
            passages = [pick for pick in picks if (pick.what, pick.page) == ("passage", number)]
            words = PageWords(excerpts.joined(self._words(number).text, passages, numbered=False))
            pages[number] = Page(number, words, pages[number].pictures if number in pages else ())
        return [pages[number] for number in sorted(pages)]

    def _make_page(self, number: int, is_small: bool) -> Page:
        sizing = replace(self._sizing, detail="low") if is_small and not self._spec.capabilities.ocr else self._sizing
        page = _page(self._spec, self._part, number, self._words(number), sizing, self._budget // 2)
        return _fit(self._spec, self._part.attachment, iter([page]), self._budget, self._max_pictures)[0]

    def _price(self, pick: Pick) -> Cost:
        if pick.what == "passage":
            return Cost(excerpts.passage_tokens(self._spec, self._words(pick.page).text, pick))
        page = self._whole_page(pick.page, pick.is_small)
        return Cost(sum(map(self._spec.tokens, page.pieces(self._part.attachment))), len(page.pictures))


def _page(spec: InputSpec, part: Media, number: int, words: PageWords, sizing: Sizing, max_text_tokens: int) -> Page:
    """Makes a page with all its pictures. Only an Office file's text is cut, as a sheet may be of any length."""
    page = Page(number, words, _pictures(spec, part, number, sizing))
    is_all_pictured = not (part.attachment.is_office and words.text)
    if spec.capabilities.ocr and page.pictures and is_all_pictured:
        return replace(page, words=PageWords(), is_bare=True, withheld_text=words.text)
    if not part.attachment.is_office:
        return page
    text = excerpts.leading(spec, words.text, max_text_tokens)
    return replace(page, words=replace(words, text=text), is_cut=len(text) < len(words.text))


def _words(part: Media, number: int) -> PageWords:
    # A crop asks about one region, and the text layer would bring the whole page back.
    return PageWords() if part.view.crop else documents.words(part.attachment, number)


def _pictures(spec: InputSpec, part: Media, number: int, sizing: Sizing) -> tuple[Item, ...]:
    if not spec.capabilities.sees:
        return ()
    slices = stills.of_page_in_slices(part, number, spec.size_limits(sizing))
    if len(slices) > 1:
        sizing = replace(sizing, packing="several")
    return tuple(Item("image", (still,), sizing) for still in slices)


def _fit(spec: InputSpec, file: Attachment, pages: Iterator[Page], tokens: float, pictures: float) -> list[Page]:
    """Takes pages until the `tokens` or the `pictures` are spent. The last may have only its top slices."""
    kept: list[Page] = []
    for page in pages:
        top = replace(page, pictures=page.pictures[:1])
        tokens -= sum(map(spec.tokens, top.pieces(file)))
        pictures -= len(top.pictures)
        if kept and min(tokens, pictures) < 0:
            break
        for count, lower_slice in enumerate(page.pictures[1:], 1):
            tokens -= spec.tokens(lower_slice)
            pictures -= 1
            if min(tokens, pictures) < 0:
                left_out = len(page.pictures) - count
                return [*kept, replace(page, pictures=page.pictures[:count], pictures_left_out=left_out)]
        kept.append(page)
    return kept
