"""Serves the page: `python app.py` takes the options of `peekchat serve`."""

import sys

from cli.main import run

if __name__ == "__main__":
    sys.exit(run(["serve", *sys.argv[1:]]))
