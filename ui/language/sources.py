"""Gathers all of the page's text from the source. `python -m ui.language.sources` brings the catalogues up to date."""

import ast
import re
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import jinja2
from babel.messages import Catalog
from babel.messages.pofile import write_po
from jinja2 import nodes

from backends.local.library.recommended import RECOMMENDED
from settings.reply import ReplySettings
from ui.language.catalogue import MESSAGE, read_file
from ui.language.choice import ENGLISH, FOLDER, LANGUAGES
from ui.language.literals import messages_in
from ui.language.sentences import SENTENCE_END

ROOT = Path(__file__).parents[2]
_RULES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_STRING = r"""\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_IN_A_SCRIPT = re.compile(rf"\b(?:t\({_STRING}|tn\({_STRING},{_STRING})")
_TEXTS_OF = {"_": 1, "gettext": 1, "ngettext": 2}
"""How many of each function's first arguments are texts."""

_Text = tuple[str, ...]
"""A text, or the singular and the plural of one."""


def _marked_in_script(source: str) -> Iterator[_Text]:
    for found in _IN_A_SCRIPT.finditer(source):
        yield tuple(ast.literal_eval(literal) for literal in found.groups() if literal)


def _marked_in_template(source: str) -> Iterator[_Text]:
    for call in jinja2.Environment().parse(source).find_all(nodes.Call):
        if isinstance(call.node, nodes.Name) and call.node.name in _TEXTS_OF:
            yield tuple(argument.as_const() for argument in call.args[: _TEXTS_OF[call.node.name]])


def _marked_in_python(source: str) -> Iterator[_Text]:
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(ast.Name(name), [ast.Constant(), *_] as arguments) if name in _TEXTS_OF:
                yield tuple(ast.literal_eval(argument) for argument in arguments[: _TEXTS_OF[name]])


def _files(*patterns: str) -> Iterator[tuple[str, str]]:
    """Yields the path and the text of each file."""
    for path in sorted(path for pattern in patterns for path in ROOT.glob(pattern)):
        yield path.relative_to(ROOT).as_posix(), path.read_text(encoding="utf-8")


def _matches(text: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(text, pattern) for pattern in patterns)


def _messages() -> Iterator[tuple[str, str]]:
    """Yields each template for `sentences.py`, after the file that it comes from."""
    for path, source in _files(*(f"{package}/**/*.py" for package in _RULES["packages"])):
        if not _matches(path, _RULES["skipped_files"]):
            yield from ((path, text) for text in messages_in(source) if not _matches(text, _RULES["skipped"]))
    for model in RECOMMENDED.values():
        yield from (("backends/local/library/recommended.toml", text) for text in SENTENCE_END.split(model.purpose))
    yield from (("settings/reply.py", name.replace("_", " ")) for name in ("model", *ReplySettings.model_fields))
    amounts = (text for noun in _RULES["counted"] for text in (f"1 {noun}", f"{{count}} {noun}s"))
    yield from (("ui/language/sources.toml", text) for text in (*amounts, *_RULES["extra"]))


def gather() -> Catalog:
    """Returns every text that the page can show, in English."""
    english = Catalog()
    readers = {
        "ui/templates/*.html": _marked_in_template,
        "ui/static/*.js": _marked_in_script,
        "ui/**/*.py": _marked_in_python,
    }
    for pattern, read in readers.items():
        for path, source in _files(pattern):
            for text in read(source):
                english.add(text if len(text) > 1 else text[0], locations=[(path, 0)])
    for path, message in _messages():
        english.add(message, locations=[(path, 0)], context=MESSAGE)
    return english


def _write(catalogue: Catalog, path: Path) -> None:
    for message in catalogue:
        message.flags -= {"python-format", "python-brace-format"}  # Babel guesses these, and takes "50% of" for one
    with path.open("wb") as file:
        write_po(file, catalogue, width=0, include_lineno=False, ignore_obsolete=True, include_previous=True)


def update() -> None:
    """Adds new texts to each language's file, and takes out the old. A changed one keeps its translation, as fuzzy."""
    for language in set(LANGUAGES) - {ENGLISH}:
        translations = read_file(language)
        translations.update(gather(), update_creation_date=False)
        _write(translations, FOLDER / f"{language}.po")


if __name__ == "__main__":
    update()
