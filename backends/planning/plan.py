"""What one model gets of one media part, and the builder that collects it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from backends.items import InputSpec, Item, Packing, Piece
from messages.parts import Attachment, Media, Pick, Speech
from messages.seen import SHRUNK, Seen, Shot


@dataclass(frozen=True, slots=True)
class Plan:
    """What one model gets of one media part: the pieces for its prompt, and the same as the user is shown it."""

    pieces: tuple[Piece, ...]
    seen: Seen
    path: Path
    """The copy of the file that the items are read from."""
    withheld_text: str = ""
    """The text layer that an OCR model does not get. Its reply is drafted from it."""

    @property
    def items(self) -> list[Item]:
        return [piece for piece in self.pieces if isinstance(piece, Item)]


def bound_to(plan: Plan, file: Attachment) -> Plan:
    """Points a cached plan at another copy of the same bytes, as the copy that it was made from may be gone."""

    def bound(item: Item) -> Item:
        frames = tuple(replace(still, file=file) for still in item.stills)
        return replace(item, stills=frames, sound=item.sound and replace(item.sound, file=file))

    pieces = tuple(piece if isinstance(piece, str) else bound(piece) for piece in plan.pieces)
    return replace(plan, pieces=pieces, seen=replace(plan.seen, attachment=file.id), path=file.path)


def max_pictures(spec: InputSpec, packing: Packing) -> float:
    """Returns how many pages, slices or frames one file may give: half of the model's limit if it has company."""
    limit = spec.capabilities.max_pictures
    if not limit:
        return math.inf
    return limit if packing == "alone" else max(limit // 2, 1)


@dataclass(slots=True)
class PlanBuilder:
    """A plan while it is being made."""

    spec: InputSpec
    packing: Packing
    pieces: list[Piece] = field(default_factory=list)
    summary: str = ""
    text: str = ""
    withheld_text: str = ""
    speech: tuple[Speech, ...] = ()
    pages: tuple[int, ...] = ()
    picks: list[Pick] = field(default_factory=list)
    refused_tokens: int = 0
    """What a refused video's frames would take. They are not among the pieces."""
    warnings: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    @property
    def max_pictures(self) -> float:
        return max_pictures(self.spec, self.packing)

    def leave_out(self, warning: str, notice: str) -> None:
        """Records something that the model does not get, in a few words for a chip and in a sentence."""
        self.warnings.append(warning)
        self.notices.append(notice)

    def sees(self, what: str) -> bool:
        """Whether the model sees. If it does not, the plan gets a notice that `what` is left out."""
        if not self.spec.capabilities.sees:
            self.leave_out("not seen", f"{self.spec.name} cannot see, so it does not get {what}.")
        return self.spec.capabilities.sees

    def finish(self, part: Media) -> Plan:
        """Returns the finished plan of `part`."""
        file = part.attachment
        shots = tuple(self._shots())
        if shots and (scale := min(shot.scale for shot in shots)) < SHRUNK:
            self.warnings.insert(0, f"shrunk to {scale:.0%}")
        pieces = tuple(self.pieces) or (f"[{file.name} was left out]",)
        seen = Seen(
            name=file.name,
            kind=file.kind,
            width=file.width,
            height=file.height,
            tokens=self.refused_tokens or sum(map(self.spec.tokens, pieces)),
            shots=shots,
            speech=self.speech,
            text=self.text,
            summary=self.summary,
            warnings=tuple(self.warnings),
            notices=tuple(self.notices),
            attachment=file.id,
            view=part.view,
            accompanied=self.packing == "several",
            unit=file.unit if file.kind == "document" else "",
            pages=self.pages,
            picks=tuple(sorted(self.picks, key=lambda pick: (pick.page, pick.start))),
            is_addition=part.is_addition,
        )
        return Plan(pieces, seen, file.path, self.withheld_text)

    def _shots(self) -> Iterator[Shot]:
        """Describes each picture among the pieces for the user. Its padding counts as part of its region."""
        for item in (piece for piece in self.pieces if isinstance(piece, Item)):
            for still, grid in zip(item.stills, self.spec.grids(item), strict=True):
                across = still.canvas[0] / still.size[0]
                down = still.canvas[1] / still.size[1]
                left, top, right, bottom = still.region
                region = (left, top, left + (right - left) * across, top + (bottom - top) * down)
                source = (round(still.source[0] * across), round(still.source[1] * down))
                tiling = (grid.rows, grid.columns, grid.overview)
                yield Shot(source, grid.size, *tiling, region, still.time, still.page, grid.arranged, still.picture)
