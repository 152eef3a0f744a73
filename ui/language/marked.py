"""Translates text that is marked where it is written, and fills in its {placeholders}."""

import re
from collections.abc import Mapping

from babel.numbers import format_decimal, get_decimal_symbol, get_group_symbol
from markupsafe import Markup, escape

from messages import units
from ui.language.catalogue import catalogue
from ui.language.choice import current_language

PLACEHOLDER = re.compile(r"\{(\w+)\}")


def fill(text: str, values: Mapping[str, object]) -> str:
    """Puts values in place of their {names}. Any other brace stays, and so does one inside a value."""
    return PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), text)


def _locale() -> str:
    return current_language().replace("-", "_")


def number(value: float, decimals: int = 0) -> str:
    """Writes a number as the language in force does: 12,000.5 or 12.000,5."""
    pattern = "#,##0." + "0" * decimals if decimals else "#,##0"
    return format_decimal(value, pattern, _locale())


def local_digits(text: str) -> str:
    """Changes the separators of a number that is written in English to those of the language in force."""
    return text.translate({ord("."): get_decimal_symbol(_locale()), ord(","): get_group_symbol(_locale())})


def byte_size(count: float) -> str:
    """Writes a size in MB or GB, with the language's decimal mark."""
    return local_digits(units.byte_size(count))


def gettext(english: str, /, **values: object) -> str:
    return fill(catalogue(current_language()).text(english), values)


def ngettext(one: str, many: str, count: int, /, **values: object) -> str:
    """Translates a text that depends on a number, which is its {count}."""
    return fill(catalogue(current_language()).plural(one, many, count), {"count": number(count), **values})


def html_gettext(english: str, /, **values: object) -> Markup:
    """Does as `gettext` does, for a template. The text is HTML, and the values are escaped."""
    return Markup(gettext(english, **{name: escape(value) for name, value in values.items()}))


def html_ngettext(one: str, many: str, count: int, /, **values: object) -> Markup:
    return Markup(ngettext(one, many, count, **{name: escape(value) for name, value in values.items()}))
