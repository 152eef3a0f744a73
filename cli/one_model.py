"""For the commands that run only one model."""

import sys
from collections.abc import Sequence


def warn_of_other_models(given: Sequence[str]) -> None:
    """Names on stderr the models after the first. They are no error, as one variable may also be meant for `serve`."""
    if others := given[1:]:
        print(f"Only {given[0]} is run. For {', '.join(others)}, run this again with --model.", file=sys.stderr)
