"""The page's text in the user's language. docs/languages.md says how to mark text, and how to translate it."""

from ui.language.choice import current_language, in_this_language, language_key, speaking
from ui.language.marked import gettext, ngettext
from ui.language.sentences import translate_all, translate_message

__all__ = [
    "current_language",
    "gettext",
    "in_this_language",
    "language_key",
    "ngettext",
    "speaking",
    "translate_all",
    "translate_message",
]
