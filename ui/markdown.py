"""A model's Markdown as HTML. Tags stay text, and nothing in it makes the browser load anything."""

import re
import threading
from collections.abc import Iterator
from html import escape
from itertools import pairwise
from typing import Any, NamedTuple

from cachetools import LRUCache, cached
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from messages.units import seconds_of
from turns.choosing.naming import cited_pages
from ui.language import gettext, language_key
from ui.maths import maths_plugin

_MAX_DEPTH = 60
"""Of blocks inside blocks. Each level of a list takes two."""
_MAX_HIGHLIGHTED, _MAX_HIGHLIGHTED_LINE = 40_000, 1000
"""In characters. Some lexers take time that grows with the square of a line's length."""
_FEW_COLUMNS, _MAX_LINK_TEXT = 10, 1000
_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_PRODUCT = re.compile(r"(?<=[A-Za-z0-9])\*(?=[A-Za-z0-9(])|(?<=\))\*(?=[0-9(])|(?<=[A-Za-z0-9])\*\*(?=[0-9])")
_TIME = re.compile(r"(?<![\w:.])(?:\d{1,2}:)?\d{1,3}:[0-5]\d(?:\.\d+)?(?![\w:]|\s?[ap]\.?m\b)", re.IGNORECASE)


class Citable(NamedTuple):
    """Times up to `duration` seconds become buttons that seek a recording, and pages up to `pages` ones that open."""

    duration: float = 0
    pages: int = 0


NOTHING = Citable()


def _flat_when_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Reads what lies deeper than `_MAX_DEPTH` as one paragraph. The parser drops all that lies past its own limit."""
    if state.level < _MAX_DEPTH:
        return False
    outside = (
        line for line in range(start + 1, end) if state.sCount[line] < state.blkIndent and not state.isEmpty(line)
    )
    state.line = next(outside, end)
    state.push("paragraph_open", "p", 1).map = [start, state.line]
    content = state.push("inline", "", 0)
    content.content, content.children = state.getLines(start, state.line, state.blkIndent, False).strip(), []
    state.push("paragraph_close", "p", -1)
    return True


def _bounded_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Reads a table, unless it has more cells than characters. Short rows are filled up, so a few can make millions."""
    if not table(state, start, end, True):
        return False
    columns = state.src.count("|", state.bMarks[start], state.eMarks[start])
    if columns > _FEW_COLUMNS:
        last = next((line for line in range(start, end) if state.isEmpty(line)), end) - 1
        if columns * (last - start) > 2 * (state.eMarks[last] - state.bMarks[start]):
            return False
    return silent or table(state, start, end, False)


def _plain_bracket(state: StateInline, silent: bool) -> bool:
    """Keeps a `[` as text if no link can begin there. The parser would search far ahead from each of a thousand."""
    is_plain = state.src[state.pos] == "[" and not state.env.get("references")
    if not is_plain or state.src.find("](", state.pos, state.pos + _MAX_LINK_TEXT) >= 0:
        return False
    state.pending += "" if silent else "["
    state.pos += 1
    return True


def _breaks_in_cells(state: StateCore) -> None:
    """Turns `<br>` in a table's cell into a line break. Markdown has no other way to write one there."""
    for opening, content in pairwise(state.tokens):
        if opening.type in ("td_open", "th_open") and content.children:
            content.children = [piece for token in content.children for piece in _split_at_breaks(token)]


def _split_at_breaks(token: Token) -> Iterator[Token]:
    if token.type != "text":
        yield token
        return
    for index, text in enumerate(_BREAK.split(token.content)):
        if index:
            yield Token("hardbreak", "br", 0)
        yield token.copy(content=text)


def _product(state: StateInline, silent: bool) -> bool:
    """Keeps the stars of 2*3*4 as text, where CommonMark would read emphasis."""
    found = _PRODUCT.match(state.src, state.pos, state.posMax)
    if found:
        state.pending += "" if silent else found[0]
        state.pos = found.end()
    return bool(found)


def language_of(code: Token) -> str:
    """Returns the language that a code block names, if it names one."""
    return next(iter(code.info.split()), "")


def _classes(own: str, token: Token) -> str:
    """Returns an element's own class, and any that its token has been given."""
    return f"{own} {token.attrs.get('class', '')}".strip()


def _table(_: Any, tokens: list[Token], at: int, *__: Any) -> str:
    return f'<div class="{_classes("table", tokens[at])}" tabindex="0"><table>'


def _table_end(*_: Any) -> str:
    return (
        f'</table><div class="bar"><button type="button" data-act="copy-table">{gettext("Copy the table")}</button>'
        f'<button type="button" data-act="save-table">{gettext("Save as CSV")}</button></div></div>'
    )


def _highlighted(source: str, language: str) -> str:
    if len(source) > _MAX_HIGHLIGHTED or max(map(len, source.split("\n"))) > _MAX_HIGHLIGHTED_LINE:
        return escape(source)
    try:
        return highlight(source, get_lexer_by_name(language, stripnl=False), HtmlFormatter(nowrap=True))
    except ClassNotFound:
        return escape(source)


def _code(_: Any, tokens: list[Token], at: int, *__: Any) -> str:
    source, language = tokens[at].content, language_of(tokens[at])
    return (
        f'<div class="{_classes("code", tokens[at])}"><div class="bar"><span>{escape(language)}</span>'
        f'<button type="button" data-act="copy-code">{gettext("Copy")}</button></div>'
        f'<pre tabindex="0"><code>{_highlighted(source, language)}</code></pre></div>'
    )


def _link(renderer: Any, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    tokens[at].attrs |= {"target": "_blank", "rel": "noopener noreferrer nofollow"}
    return str(renderer.renderToken(tokens, at, options, env))


def _buttons(text: str, citable: Citable) -> Iterator[tuple[tuple[int, int], str]]:
    """Yields the span of each time and page that the file has, with the attributes of its button."""
    for found in _TIME.finditer(text) if citable.duration else ():
        if (seconds := seconds_of(found[0])) <= citable.duration + 0.5:
            yield found.span(), f'class="time" data-act="seek" data-time="{seconds:g}"'
    for span, number in cited_pages(text) if citable.pages else ():
        if 1 <= number <= citable.pages:
            yield span, f'class="cited" data-act="open-page" data-page="{number}"'


def _text(_: Any, tokens: list[Token], at: int, __: Any, env: dict[str, Citable]) -> str:
    text, pieces, done = tokens[at].content, [], 0
    for (start, end), attributes in sorted(_buttons(text, env["citable"])):
        if start >= done:
            pieces += [
                escape(text[done:start]),
                f'<button type="button" {attributes}>{escape(text[start:end])}</button>',
            ]
            done = end
    return "".join([*pieces, escape(text[done:])])


def new_parser(*, breaks: bool) -> MarkdownIt:
    """Makes a parser of a model's Markdown. With `breaks`, a newline starts a new line."""
    parser = MarkdownIt("commonmark", {"html": False, "breaks": breaks, "maxNesting": _MAX_DEPTH + 4})
    parser.enable(["table", "strikethrough"]).disable("image")
    parser.block.ruler.before("table", "flat_when_deep", _flat_when_deep)
    parser.block.ruler.at("table", _bounded_table, {"alt": ["paragraph", "reference"]})
    parser.inline.ruler.before("link", "plain_bracket", _plain_bracket)
    parser.core.ruler.after("inline", "breaks_in_cells", _breaks_in_cells)
    parser.inline.ruler.before("emphasis", "product", _product)
    rules: dict[str, Any] = {"fence": _code, "code_block": _code, "link_open": _link, "text": _text}
    rules |= {"table_open": _table, "table_close": _table_end}
    for name, rule in rules.items():
        parser.add_render_rule(name, rule)
    return parser


_PARSER = new_parser(breaks=True).use(maths_plugin)
_PROSE_PARSER = new_parser(breaks=False)


def parse(text: str) -> list[Token]:
    return _PARSER.parse(text)


def html_of(tokens: list[Token], citable: Citable) -> str:
    """Renders parsed Markdown."""
    return str(_PARSER.renderer.render(tokens, _PARSER.options, {"citable": citable}))


@cached(LRUCache(1024), key=language_key, lock=threading.Lock())
def render(text: str, citable: Citable = NOTHING) -> Markup:
    """Renders a whole text."""
    return Markup(html_of(parse(text), citable))


def render_prose(text: str) -> Markup:
    """Renders a Markdown file that a person wrote. Its lines flow together, and a `$` starts no formula."""
    return Markup(_PROSE_PARSER.render(text, {"citable": NOTHING}))
