"""Renders a reply with each token in an element of its own, marked by how sure the model was of it.

Tokens are spans of the Markdown, and the parser keeps no offsets within a line. So each word that it gives is looked
for in the source, in order.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from html import escape
from typing import Any

from markdown_it.token import Token
from markupsafe import Markup

from messages.probabilities import Probabilities
from ui import markdown
from ui.maths import maths_plugin

DOUBTS = (0.9, 0.6, 0.3)
"""A token's doubt is how many of these its probability is under."""

_LINE_END = re.compile(r"\r\n?|\n")
_WORD_OR_GAP = re.compile(r"\S+|\s+")
_LINK_TARGET = re.compile(r"[*_~`]*\](?:\([^)]*\)|\[[^\]]*\])")
_PARSER = markdown.new_parser(breaks=True).use(maths_plugin).disable("text_join")
"""It keeps an escape or an entity apart from the text around it, since neither is spelt as it reads."""


def doubt(probability: float) -> int:
    return sum(probability < limit for limit in DOUBTS)


def render(text: str, probabilities: Probabilities) -> Markup:
    """Renders a reply's Markdown. Links are plain text and formulas are their TeX, so that any word can be pressed."""
    source = _Source(text, probabilities)
    blocks = _PARSER.parse(text)
    for index, block in enumerate(blocks):
        if block.type == "inline":
            source.enter(block, is_cell=blocks[index - 1].tag in ("td", "th"))
            block.children = [_marked(source, child) for child in block.children or ()]
        elif block.type in ("fence", "code_block", "math_block"):
            source.enter(block)
            blocks[index] = _html(_code(source.words(block.content.strip("\n"))))
    return Markup(_PARSER.renderer.render(blocks, _PARSER.options, {}))


def render_verbatim(text: str, probabilities: Probabilities) -> Markup:
    """Renders a reply that is not Markdown, such as JSON, as one block of code."""
    return Markup(_code(_Source(text, probabilities).words(text)))


def describe(text: str, probabilities: Probabilities) -> list[dict[str, Any]]:
    """Returns each token with its alternatives, for confidence.js."""
    return [
        {
            "text": text[token.start : token.end],
            "probability": token.probability,
            "alternatives": [alternative._asdict() for alternative in token.alternatives],
        }
        for token in probabilities
    ]


def _html(html: str) -> Token:
    return Token("html_inline", "", 0, content=html)


def _code(html: str) -> str:
    return f'<div class="code"><pre tabindex="0"><code>{html}</code></pre></div>'


def _marked(source: "_Source", inline: Token) -> Token:
    """Returns what stands for one element of a line."""
    match inline.type:
        case "text":
            return _html(source.words(inline.content))
        case "text_special":
            return _html(source.special(inline.markup, inline.content))
        case "code_inline" | "math_inline" | "math_inline_double":
            return _html(f"<code>{source.words(inline.content)}</code>")
        case "link_open":
            return _html("")
        case "link_close":
            source.skip(_LINK_TARGET)
            return _html("")
        case _:
            return inline


class _Source:
    """A reply's text, read from start to end."""

    def __init__(self, text: str, probabilities: Probabilities) -> None:
        self._text, self._tokens = text, probabilities
        self._ends = [token.end for token in probabilities]
        self._line_starts = [0, *(found.end() for found in _LINE_END.finditer(text)), len(text)]
        self._at, self._limit = 0, len(text)

    def enter(self, block: Token, *, is_cell: bool = False) -> None:
        """Moves to where a block's content starts, past any list marker or fence that could be taken for a word."""
        if not block.map:
            return
        first, last = block.map
        first = min(first + (block.type == "fence"), last)
        start, self._limit = self._line_starts[first], self._line_starts[last]
        if first < last and not is_cell:
            opening = block.content.partition("\n")[0].strip()
            if opening:
                start = max(start, self._text.rfind(opening, start, self._line_starts[first + 1]))
        self._at = max(self._at, start)

    def skip(self, pattern: re.Pattern[str]) -> None:
        if found := pattern.match(self._text, self._at, self._limit):
            self._at = found.end()

    def words(self, text: str) -> str:
        """Returns the next stretch of shown text as HTML."""
        return "".join(html for piece in _WORD_OR_GAP.findall(text) for html in self._word(piece))

    def special(self, spelling: str, shown: str) -> str:
        """Returns an escape or an entity as HTML. It is marked as the token in which it ends."""
        start = self._find(spelling)
        return self._span(shown, None if start is None else self._token_at(start + len(spelling) - 1))

    def _word(self, word: str) -> Iterator[str]:
        start = None if word.isspace() else self._find(word)
        if start is None:
            yield escape(word)
            return
        at, end = start, start + len(word)
        while at < end:
            index = bisect_right(self._ends, at)
            token = self._tokens[index] if index < len(self._tokens) else None
            is_inside = token is not None and token.start <= at
            stop = end if token is None else min(token.end if is_inside else token.start, end)
            yield self._span(self._text[at:stop], index if is_inside else None)
            at = stop

    def _find(self, spelling: str) -> int | None:
        """Returns where some text next stands in the block, and moves past it."""
        start = self._text.find(spelling, self._at, self._limit)
        if start < 0:
            return None
        self._at = start + len(spelling)
        return start

    def _token_at(self, offset: int) -> int | None:
        index = bisect_right(self._ends, offset)
        return index if index < len(self._tokens) and self._tokens[index].start <= offset else None

    def _span(self, text: str, index: int | None) -> str:
        if index is None:
            return escape(text)
        level = doubt(self._tokens[index].probability)
        return f'<span class="token doubt-{level}" data-token="{index}">{escape(text)}</span>'
