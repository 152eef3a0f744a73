"""`peekchat draw`: a picture from words."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from PIL import Image
from typer import Argument, Option

from cli.assembly import turn_services
from cli.flags import with_settings
from cli.one_model import warn_of_other_models
from cli.terminal import Terminal
from messages.errors import BadInput
from messages.parts import Message, Text
from settings.server import ServerSettings
from turns.request import TurnRequest

DRAWING_MODEL = "deepseek-community/Janus-Pro-1B"


@with_settings("model", "precision", "device", "Drawing", "seed", "temperature")
def draw(
    settings: ServerSettings,
    text: Annotated[str, Argument(help="What to draw.")],
    out: Annotated[Path, Option(help="The file to write: .png, .jpg or .webp.")],
) -> int:
    """Draw a picture. With no --model, this uses Janus-Pro-1B."""
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp") or not out.parent.is_dir() or out.is_dir():
        raise BadInput(f"{out} cannot be written. Give a .png, .jpg or .webp file in a folder that exists.")
    warn_of_other_models(settings.model)
    model = settings.model[0] if settings.model else DRAWING_MODEL
    options = replace(settings.default_reply.options, draw=True)
    request = TurnRequest(model, [Message("user", (Text(text),))], options)
    terminal = Terminal(request, streams=False)
    if status := terminal.run(turn_services(settings).runner):
        return status
    try:
        Image.open(io.BytesIO(terminal.picture)).save(out)
    except OSError as error:
        raise BadInput(f"{out} cannot be written: {error.strerror}.") from error
    print(out)
    return 0
