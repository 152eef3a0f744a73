"""Says why the question chose each page, passage, frame and stretch of sound."""

from messages.parts import Pick
from messages.seen import Seen, Shot
from messages.units import clock, number_ranges
from ui.language import gettext
from ui.language.marked import number

_MAX_WORDS = 4


def reason(pick: Pick) -> str:
    if pick.words:
        words = gettext(", ").join(gettext("“{word}”", word=word) for word in pick.words[:_MAX_WORDS])
        is_spoken = pick.what in ("frame", "sound")
        return gettext("says {words}", words=words) if is_spoken else gettext("has {words}", words=words)
    reasons = {
        "named": gettext("the question names it"),
        "words": gettext("its words match the question"),
        "looks": gettext("it looks like what is asked"),
        "beside": gettext("next to a match"),
        "opening": gettext("the start of the text"),
        "spread": gettext("for even coverage"),
    }
    return reasons[pick.why]


def page_name(unit: str, page: int) -> str:
    """Returns "Page 3", "Slide 3" or "Sheet 3"."""
    if unit == "slide":
        return gettext("Slide {number}", number=page)
    return gettext("Sheet {number}", number=page) if unit == "sheet" else gettext("Page {number}", number=page)


def pick_for(seen: Seen, shot: Shot) -> Pick | None:
    """Returns the pick that a picture was given for, if the question chose it."""
    if (time := shot.time) is not None:
        frames = (pick for pick in seen.picks if pick.what == "frame")
        return min(frames, key=lambda pick: abs(pick.start - time), default=None)
    return next((pick for pick in seen.picks if (pick.what, pick.page) == ("page", shot.page)), None)


def unpictured(seen: Seen) -> list[tuple[str, str]]:
    """Returns the place and the reason of each pick that has no picture to stand under."""
    pictured = {shot.page for shot in seen.shots}
    picks = (pick for pick in seen.picks if pick.what != "frame" and (pick.what != "page" or pick.page not in pictured))
    return [(_place(seen, pick), reason(pick)) for pick in picks]


def _place(seen: Seen, pick: Pick) -> str:
    if pick.what == "sound":
        return gettext("Sound {start} to {end}", start=clock(pick.start), end=clock(pick.end))
    first, last = number(pick.start + 1), number(pick.end)
    if not pick.page:
        return gettext("Characters {first} to {last}", first=first, last=last)
    page = page_name(seen.unit, pick.page)
    if pick.what == "page":
        return page
    return gettext("{page}, characters {first} to {last}", page=page, first=first, last=last)


def given(seen: Seen) -> dict[str, object]:
    """Returns the pages or frames that the model gets, as the fields of a view. Empty for another kind of file."""
    if seen.kind == "video" and seen.shots:
        return {"times": [shot.time for shot in seen.shots]}
    if seen.kind != "document":
        return {}
    pages = seen.pages or {shot.page for shot in seen.shots if shot.page}  # older replies stored only the shots
    view: dict[str, object] = {"pages": number_ranges(pages) or seen.view.pages}
    if seen.picks and all(pick.is_small for pick in seen.picks):
        view["detail"] = "low"  # pages that the user chooses ignore the budget, and would all be sent sharp
    return view
