"""The `peekchat` command."""

import sys
from pathlib import Path


def main() -> None:
    # The folders import each other by their top-level names, as they do on a Space.
    sys.path.insert(0, str(Path(__file__).parent))
    from cli.main import run

    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
