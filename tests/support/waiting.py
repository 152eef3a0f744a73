import time


def until(condition, seconds=60):
    """The limit only keeps a failure from hanging; no test is timed."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
