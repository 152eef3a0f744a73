"""Translates the English messages of the lower layers, where they reach the page."""

from ui.language.catalogue import catalogue
from ui.language.choice import current_language


def translate_message(text: str) -> str:
    """Returns an error, notice, label or caption in the language in force. What is not known stays English."""
    return catalogue(current_language()).text(text)
