"""`python -m benchmarks [NAME [OPTION...]]`. With no name, runs those that suit this machine."""

import subprocess
import sys

NAMES = (
    "conversation",
    "quality",
    "long_chat",
    "drafts",
    "gpu",
    "memory",
    "batch",
    "history",
    "growth",
    "load",
    "reading",
    "choosing",
)


def main(arguments: list[str]) -> int:
    if arguments and arguments[0] not in NAMES:
        sys.exit(f"Name one of {', '.join(NAMES)}.")
    if arguments:
        chosen = [arguments]
    else:
        import torch

        chosen = [["gpu"]] if torch.cuda.is_available() else [["conversation"], ["drafts"], ["long_chat"], ["quality"]]
    # Each in a process of its own, so that none inherits another's memory.
    return max(subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *rest]) for name, *rest in chosen)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
