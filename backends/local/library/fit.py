"""Says whether a model fits this machine before anything of it is downloaded."""

from dataclasses import dataclass, replace

from backends.local.loading.footprint import Footprint
from backends.local.loading.preflight import LocalSettings, plan_for
from backends.local.loading.suggestions import SUGGESTED

_QUICK_ON_A_CPU = 1e9
"""In parameters. Past this, a picture takes a CPU minutes rather than seconds."""


@dataclass(frozen=True, slots=True)
class Fit:
    fits: bool
    needs_bytes: int
    """The memory that it would run in, or the least that it needs if it does not fit."""
    free_bytes: int
    is_slow: bool
    is_estimate: bool


def _count(footprint: Footprint) -> int:
    return footprint.linear + footprint.other


def estimate(parameters: float) -> Footprint:
    """Returns the footprint of the suggested model that is nearest in size, with its weights scaled to this many."""
    nearest = min(SUGGESTED.values(), key=lambda one: max(_count(one) / parameters, parameters / _count(one)))
    more = parameters - _count(nearest)
    # A larger model of a family has a larger language model behind much the same tower.
    linear = max(nearest.linear + more, parameters / 4)
    return replace(nearest, linear=int(linear), in_layers=int(linear), other=int(parameters - linear))


class Fitting:
    """Makes memory plans for the memory that is free as it is made."""

    def __init__(self, settings: LocalSettings) -> None:
        self._machine = settings.machine()
        self._wishes = settings.wishes(self._machine)

    def of(self, name: str, billions: float) -> Fit | None:
        """Returns how a model of so many parameters fits. None if that number is not known."""
        if name not in SUGGESTED and not billions:
            return None
        footprint = SUGGESTED.get(name) or estimate(billions * 1e9)
        plan = plan_for(footprint, self._machine, self._wishes)
        is_slow = self._machine.kind == "cpu" and _count(footprint) > _QUICK_ON_A_CPU
        return Fit(plan.fits, plan.needs, max(self._machine.memory, 0), is_slow, name not in SUGGESTED)
