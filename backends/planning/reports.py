"""Says in words what a question chose of a file."""

from collections.abc import Sequence

from messages.parts import Media, Pick
from messages.units import clock, counted, number_ranges

_MAX_LISTED = 8


def of_text(part: Media, picks: Sequence[Pick]) -> str:
    """Returns the notice about the pages or passages that were picked."""
    file = part.attachment
    if file.kind == "text":
        say = _unmatched if all(pick.why == "spread" for pick in picks) else _notice
        return say(part, counted(len(picks), "passage"))
    aimed = [pick for pick in picks if pick.why != "spread"] or picks
    numbers = {pick.page for pick in aimed}
    spread = len({pick.page for pick in picks} - numbers)
    pages = f"{file.unit}{'s' if len(numbers) > 1 else ''} {number_ranges(numbers)}"
    what = f"parts of {pages}" if any(pick.what == "passage" for pick in aimed) else pages
    return _unmatched(part, what) if aimed[0].why == "spread" else _notice(part, what, spread)


def of_frames(part: Media, picks: Sequence[Pick]) -> str:
    """Returns the notice about the frames that were picked."""
    aimed = sorted({int(pick.start) for pick in picks if pick.why != "spread"})
    spread = sum(pick.why == "spread" for pick in picks)
    listed = f"the frame{'s' if len(aimed) > 1 else ''} at {', '.join(map(clock, aimed))}"
    if not aimed:
        return _unmatched(part, counted(len(picks), "frame"))
    if len(aimed) > _MAX_LISTED:
        return _notice(part, counted(len(picks), "frame"))
    return _notice(part, listed, spread)


def of_sound(part: Media, spans: Sequence[tuple[float, float]]) -> str:
    """Returns the notice about the stretches of sound that were picked."""
    if len(spans) > _MAX_LISTED // 2:
        return _notice(part, f"{len(spans)} stretches of the sound")
    return _notice(part, "the sound " + ", ".join(f"from {clock(start)} to {clock(end)}" for start, end in spans))


def _unmatched(part: Media, what: str) -> str:
    name = part.attachment.name
    return f"{name} does not fit whole, and the question points to no part of it. The model gets {what}, evenly spaced."


def _notice(part: Media, what: str, spread: int = 0) -> str:
    """`spread` counts the picks that only cover the file evenly."""
    name = part.attachment.name
    more = f", with {spread:,} more that are evenly spaced" if spread else ""
    if part.is_addition:
        return f"For this question, the model also gets {what} of {name}{more}."
    return f"{name} does not fit whole, so the question chose {what}{more}."
