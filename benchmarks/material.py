"""Pictures and clips whose content is known."""

import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from tests.support.files import EXAMPLES, write_video

MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
_LABELS = ("Order number", "Invoice number", "Customer ID", "Postcode", "Ticket number", "Room number")


def _photo(name: str, size: tuple[int, int]) -> Image.Image:
    return ImageOps.fit(Image.open(EXAMPLES / name).convert("RGB"), size, Image.Resampling.LANCZOS)


def collage(path: Path) -> Path:
    """1920x1080, with a different part of a photo and its own words in every tile."""
    whole, chance = Image.new("RGB", (1920, 1080)), random.Random(0)
    for cell in range(12):
        photo = _photo(("rocket.jpg", "coffee.jpg", "cat.jpg")[cell % 3], (640, 480))
        left, top = chance.randrange(160), chance.randrange(120)
        photo = photo.crop((left, top, left + 480, top + 360))
        words = f"Exhibit {cell + 1}: lot {chance.randrange(1000, 9999)}"
        ImageDraw.Draw(photo).text(
            (16, 16), words, "white", ImageFont.load_default(26), stroke_width=2, stroke_fill="black"
        )
        whole.paste(photo, (cell % 4 * 480, cell // 4 * 360))
    whole.save(path, quality=92)
    return path


def screenshot(path: Path, size: tuple[int, int], type_size: int) -> dict[str, str]:
    """A form in small print. Returns its values by their labels."""
    chance, screen = random.Random(size[0]), Image.new("RGB", size, "white")
    values = {label: str(chance.randrange(10_000, 99_999)) for label in chance.sample(_LABELS, 4)}
    pen = ImageDraw.Draw(screen)
    pen.rectangle((0, 0, size[0], size[1] // 14), "#2b4a8b")
    pen.rectangle((0, size[1] // 14, size[0] // 8, size[1]), "#e8ebf2")
    for at, (label, value) in enumerate(values.items()):
        place = (size[0] * (0.16 + 0.42 * (at % 2)), size[1] * (0.18 + 0.2 * at))
        pen.text(place, f"{label}: {value}", "black", ImageFont.load_default(type_size))
    screen.save(path)
    return values


def clip(path: Path, first: str, second: str) -> Path:
    """Four seconds, with two of each photo, slowly panned so that no frame repeats."""
    wide = [_photo(name, (560, 384)) for name in (first, first, second, second)]
    return write_video(path, [photo.crop((16 * at, 0, 512 + 16 * at, 384)) for at, photo in enumerate(wide)])
