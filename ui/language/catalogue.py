"""One language's translations, read from its .po file."""

import gettext
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from babel.messages import Catalog
from babel.messages.pofile import read_po

from ui.language.choice import ENGLISH, FOLDER

MESSAGE = "message"
"""The context of the entries that come from the lower layers."""


@dataclass(frozen=True, slots=True)
class Catalogue:
    """Translations by their English, which for a plural is its singular. Each has one text for each plural form."""

    forms: dict[str, tuple[str, ...]]
    plural_form: Callable[[int], int]
    messages: dict[str, str]
    """Those of the lower layers' messages, which `sentences.py` finds by their English."""
    for_scripts: dict[str, tuple[str, ...]]
    """Those of `forms` that the page's scripts use."""

    def text(self, english: str) -> str:
        return self.forms.get(english, (english,))[0]

    def plural(self, one: str, many: str, count: int) -> str:
        if one not in self.forms:
            return one if count == 1 else many
        forms = self.forms[one]
        return forms[min(self.plural_form(count), len(forms) - 1)]


def read_file(language: str) -> Catalog:
    with (FOLDER / f"{language}.po").open("rb") as file:
        return read_po(file)


@cache
def catalogue(language: str) -> Catalogue:
    """Returns a language's finished translations. English has none."""
    file = Catalog() if language == ENGLISH else read_file(language)
    forms, messages, for_scripts = {}, {}, {}
    for message in file:
        english = message.id if isinstance(message.id, str) else message.id[0]
        texts = (message.string,) if isinstance(message.string, str) else tuple(message.string or ("",))
        if not english or not all(texts) or message.fuzzy:
            continue
        if message.context == MESSAGE:
            messages[english] = texts[0]
        else:
            forms[english] = texts
        if any(path.endswith(".js") for path, _ in message.locations):
            for_scripts[english] = texts
    return Catalogue(forms, gettext.c2py(file.plural_expr), messages, for_scripts)
