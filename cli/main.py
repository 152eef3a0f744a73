"""Gathers the commands, and turns failures into one line on stderr."""

import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

import typer

from backends.local.cpu import heap
from cli.add_user import add_user
from cli.ask import ask
from cli.batch import batch
from cli.deploy import deploy
from cli.doctor import doctor
from cli.draw import draw
from cli.evaluate import evaluate
from cli.feedback import feedback
from cli.find import find
from cli.inspect import inspect
from cli.mcp import mcp
from cli.models import models
from cli.serve import serve
from cli.whole_file import summarise, transcribe
from messages.errors import PeekError

INTERRUPTED = 130
"""The exit status after Ctrl-C."""
_GC_THRESHOLD = 20_000
"""New objects between collections. At Python's 700, importing torch and gradio sets off seconds of full ones."""

app = typer.Typer(
    help="Chat with any open vision-language model about pictures, video, sound and PDFs. With no command, serves.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (serve, models, ask, batch, find, transcribe, summarise, draw, mcp, inspect, doctor, add_user, deploy):
    app.command()(command)
app.command()(feedback)
app.command("eval")(evaluate)
app.command("summarize", hidden=True)(summarise)


def run(arguments: Sequence[str]) -> int:
    """Runs a command. Returns 2 for anything that the user can put right, and 1 for a failure in mid-reply."""
    gc.set_threshold(_GC_THRESHOLD)
    heap.share_between_threads()
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("torch.utils._pytree").setLevel(logging.ERROR)  # importing the gptq extra trips it
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows a pipe would otherwise have the legacy code page, which lacks most characters.
        sys.stdout.reconfigure(encoding=None if os.environ.get("PYTHONIOENCODING") else "utf-8", errors="replace")
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments = ["serve", *arguments]
    try:
        return int(app(arguments, prog_name="peekchat", standalone_mode=False) or 0)
    except PeekError as error:
        return _complain(str(error))
    except typer.TyperException as error:
        return _complain(f"{error.format_message().replace('Value error, ', '')} See peekchat --help.")
    except (typer.Abort, KeyboardInterrupt):
        return INTERRUPTED


def _complain(message: str) -> int:
    """Prints a message as one line on stderr, and returns the exit status for a mistake of the user's."""
    print(" ".join(message.split()), file=sys.stderr)
    return 2
