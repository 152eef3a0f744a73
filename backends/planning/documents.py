"""Plans pictures, documents and text files."""

from collections.abc import Iterator
from dataclasses import replace

from backends.items import InputSpec, Item, Packing, Piece, Sizing
from backends.planning import excerpts, reports
from backends.planning.allowance import Allowance, Cost
from backends.planning.budget import Budget
from backends.planning.pages import Page, PickedPages, choose_pages
from backends.planning.plan import PlanBuilder, max_pictures
from media import stills, texts
from media.views import page_numbers
from messages.parts import Attachment, Media
from messages.units import counted


def _note_losses(file: Attachment, page: Page, builder: PlanBuilder) -> None:
    """Notes what a page lacks of its pictures or its text."""
    where = f"{file.unit} {page.number} of {file.name}"
    share = f"{len(page.pictures)} of {len(page.pictures) + page.pictures_left_out}"
    if page.pictures_left_out and file.is_office:
        builder.leave_out(f"{share} pictures", f"Only the first {share} pictures of {where} fit. Choose less detail.")
    elif page.pictures_left_out:
        notice = f"Only the top {share} slices of {where} fit. Choose a region or less detail."
        builder.leave_out(f"{share} slices", notice)
    if page.is_cut:
        notice = (
            f"Only the first {len(page.words.text):,} characters of {where} fit. Split it, or raise --media-tokens."
        )
        builder.leave_out("cut short", notice)


class DocumentPlanner:
    """Plans what shares the document budget: pictures, documents and text files."""

    def __init__(self, spec: InputSpec, budget: Budget) -> None:
        self._spec, self._budget = spec, budget

    def picture(self, part: Media, builder: PlanBuilder) -> None:
        """Plans a picture, or as many slices of a long screenshot as fit."""
        name = part.attachment.name
        sizing = Sizing(part.view.detail, part.view.max_pixels, builder.packing)
        if not builder.sees(name):
            return
        slices = stills.of_picture(part, self._spec.size_limits(sizing))
        sizing = replace(sizing, packing="several") if len(slices) > 1 else sizing
        kept = self._fit((Item("image", (still,), sizing) for still in slices), builder)
        builder.pieces = kept
        if len(slices) > 1:
            builder.summary = f"{len(kept)} of {len(slices)} slices, from the top"
        if len(kept) < len(slices):
            builder.leave_out(
                f"{len(kept)} of {len(slices)} slices",
                f"Only the top {len(kept)} of {len(slices)} slices of {name} fit. Choose a region or less detail.",
            )

    def document(self, part: Media, builder: PlanBuilder) -> None:
        """Plans a document's pages, each as a picture and its text, and says what is left out."""
        file = part.attachment
        sizing = Sizing(part.view.detail, part.view.max_pixels, builder.packing)
        builder.sees(f"the page pictures of {file.name}")
        if part.picks:
            picked = self._picked_pages(part, builder.packing)
            builder.picks = picked.allowance.affordable(part.picks, at_least=1)
            kept = picked.pages(builder.picks)
            builder.notices.append(reports.of_text(part, builder.picks))
        else:
            kept = choose_pages(self._spec, part, sizing, self._budget.document, builder.max_pictures)
        unit = file.unit
        builder.pages = tuple(page.number for page in kept)
        builder.pieces = [piece for page in kept for piece in page.pieces(file)]
        builder.text = "\n\n".join(page.words.text for page in kept if page.words.text)
        builder.withheld_text = "\n\n".join(page.withheld_text for page in kept if page.withheld_text)
        builder.summary = f"{len(kept)} of {counted(file.pages, unit)}"
        if len(kept) < file.pages:
            builder.warnings.append(builder.summary)
        if len(kept) < len(page_numbers(part)) and not part.picks:
            builder.notices.append(
                f"Only the first {builder.summary} of {file.name} fit. Choose the {unit}s that matter."
            )
        for page in kept:
            _note_losses(file, page, builder)
        if garbled := sum(page.words.is_garbled for page in kept):
            builder.leave_out(
                "no usable text",
                f"The text layer of {counted(garbled, 'page')} of {file.name} is garbled, so it is left out.",
            )

    def text(self, part: Media, builder: PlanBuilder) -> None:
        """Plans a text file: the passages that the question chose, or else as much of its start as fits."""
        name = part.attachment.name
        whole = texts.read(part.attachment)
        if part.picks:
            builder.picks = self._passage_allowance(whole).affordable(part.picks, at_least=1)
            text = excerpts.joined(whole, builder.picks, numbered=True)
            builder.leave_out(counted(len(builder.picks), "passage"), reports.of_text(part, builder.picks))
        elif (text := excerpts.leading(self._spec, whole, self._budget.document)) != whole:
            builder.leave_out(
                "cut short",
                f"Only the first {len(text):,} characters of {name} fit. Split it, or raise --media-tokens.",
            )
        builder.pieces = [f"\n[Start of {name}]\n{text.rstrip()}\n[End of {name}]\n"]
        builder.text = text
        builder.summary = counted(len(text), "character")

    def text_allowance(self, part: Media, packing: Packing) -> Allowance | None:
        """Returns what a question may pick of a document or a text file. None if all of it fits."""
        if part.attachment.kind == "text":
            whole = texts.read(part.attachment)
            fits = excerpts.leading(self._spec, whole, self._budget.document) == whole
            return None if fits else self._passage_allowance(whole)
        sizing = Sizing(part.view.detail, part.view.max_pixels, packing)
        kept = choose_pages(self._spec, part, sizing, self._budget.document, max_pictures(self._spec, packing))
        fits = len(kept) == len(page_numbers(part)) and not any(page.is_cut for page in kept)
        return None if fits else self.page_allowance(part, packing)

    def page_allowance(self, part: Media, packing: Packing) -> Allowance:
        """Returns what a question may pick of a document, whether or not all of it would fit."""
        return self._picked_pages(part, packing).allowance

    def _picked_pages(self, part: Media, packing: Packing) -> PickedPages:
        sizing = Sizing(part.view.detail, part.view.max_pixels)
        return PickedPages(self._spec, part, sizing, self._budget.document, max_pictures(self._spec, packing))

    def _passage_allowance(self, whole: str) -> Allowance:
        return Allowance(
            Cost(self._budget.document), lambda pick: Cost(excerpts.passage_tokens(self._spec, whole, pick))
        )

    def _fit(self, slices: Iterator[Item], builder: PlanBuilder) -> list[Piece]:
        """Returns the leading slices that the document budget holds, and always at least one."""
        kept: list[Piece] = []
        spent = 0
        for item in slices:
            spent += self._spec.tokens(item)
            if kept and (spent > self._budget.document or len(kept) >= builder.max_pictures):
                break
            kept.append(item)
        return kept
