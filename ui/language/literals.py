"""Finds the messages in Python source, as templates: f"{file.name} is empty." becomes "{name} is empty.".

Whatever reads as words is taken, so that a new message cannot be missed. sources.toml lists what is not for the page.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from turns.redaction import visitors_wording
from ui.language.sentences import SENTENCE_END

_NOT_SHOWN = re.compile(r"log\.\w+|re\.\w+|option|_?n?gettext|(?:Type|Key|Value|Runtime|NotImplemented)Error")
"""Calls whose strings are not messages."""
_LABELLED = re.compile(r"(?:\w+\.)?(?:Progress|report_progress|Stage)")
"""Calls whose first string is a label, even if it is one word."""
_WORDS = re.compile(r"[\w}][,:;]? [-A-Za-z{]|^[A-Z][a-z]+\.$")
_NOT_PROSE = re.compile(r"[\n\\<|]|^[\[*#(%]")
_SENTENCE_END = re.compile(rf"{SENTENCE_END.pattern}|(?<=\}}) (?=[A-Z][a-z])")
"""A placeholder before a capital stands for a sentence that ends there."""
_UNITS = ("page", "slide", "sheet")
_NAMED_BY_SOURCE = {
    "count": r"^(?:len|math\.floor)\(|^_?[A-Z_]*(?:MAX|SECONDS)[A-Z_]*\b|\b(?:count|total|wait|seconds|number)$",
    "size": r"^byte_size\(",
    "time": r"^clock\(",
    "amount": r"^(?:counted|rough_time)\(",
    "precision": r"^plan\.(?:label|precision)$",
    "cause": r"^first_line\(|strerror|^said$|complaint$|broken_off$",
    "name": r"^short_name\(|(?:name|path|repo|folder|where|shown|model|baseline)\b[^(]*$",
}
"""The names of placeholders that `sentences.py` treats specially, by the expression that fills them."""


class _Hole(NamedTuple):
    name: str


_Variant = tuple[str | _Hole, ...]
_Bindings = dict[str, list[ast.expr]]


def messages_in(source: str) -> Iterator[str]:
    """Yields the template of each sentence and phrase in a module, and of what a visitor is told in its place."""
    tree = ast.parse(source)
    for variant, is_label in _Finder(tree).variants():
        whole = _template(variant)
        if _NOT_PROSE.search(whole):
            continue
        sentences = (one for unit in _UNITS for one in _SENTENCE_END.split(whole.strip().replace("{unit}", unit)))
        for sentence in dict.fromkeys(sentences):
            for_visitors = [visitors_wording(sentence), sentence.replace("engine at {name}", "engine")]
            for wording in dict.fromkeys([sentence, *for_visitors]):
                has_words = re.search("[A-Za-z]{2}", re.sub(r"\{\w+\}", "", wording))
                if has_words and (is_label or _WORDS.search(wording)):
                    yield _numbered(wording)


def _template(variant: _Variant) -> str:
    """Writes a string with its placeholders, also those for `str.format`. Two that touch cannot be told apart."""
    text = "".join(f"{{{piece.name}}}" if isinstance(piece, _Hole) else piece for piece in variant)
    text = re.sub(r"\{\w+:[g,]\}", "{count}", text.replace("{}", "{name}"))
    return re.sub(r"(?<=\})\{\w+\}", "", text)


def _numbered(template: str) -> str:
    """Tells placeholders of one name apart: {count}, {count2}."""
    seen = Counter[str]()

    def numbered(found: re.Match[str]) -> str:
        seen[found[1]] += 1
        return f"{{{found[1]}{seen[found[1]] if seen[found[1]] > 1 else ''}}}"

    return re.sub(r"\{(\w+)\}", numbered, template)


def _hole(value: ast.expr, format_spec: str = "") -> _Hole:
    source = ast.unparse(value)
    if re.fullmatch(r",|g|,?\.\df", format_spec):
        return _Hole("count")
    named = (name for name, pattern in _NAMED_BY_SOURCE.items() if re.search(pattern, source))
    words = re.findall("[a-z]+", re.sub(r"'[^']*'", "", source.lower()))
    return _Hole(next(named, words[-1] if words else "value"))


def _bindings(scope: ast.AST) -> _Bindings:
    """Returns what each name is given in a function, or at the top of a module. A one-line function is its value."""
    found: _Bindings = {}
    for node in scope.body if isinstance(scope, ast.Module) else ast.walk(scope):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.FunctionDef(name, body=[ast.Return(ast.expr() as value)]):
                found.setdefault(name, []).append(value)
    return found


class _Finder:
    """Walks a module. A string that is built from other strings nearby is written out, once for each choice of them."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._inlined: set[ast.AST] = set()

    def variants(self) -> list[tuple[_Variant, bool]]:
        """Returns each whole string, and whether it is known to be a label."""
        found = list(self._walk(self._tree, _bindings(self._tree)))
        return [(variant, is_label) for node, variant, is_label in found if node not in self._inlined]

    def _walk(
        self, node: ast.AST, bindings: _Bindings, *, is_label: bool = False
    ) -> Iterator[tuple[ast.AST, _Variant, bool]]:
        match node:
            case ast.Expr(ast.Constant()) | ast.Compare():
                return
            case ast.Call(function) if _NOT_SHOWN.fullmatch(ast.unparse(function)):
                return
            case ast.Call(function, [first, *_]) if _LABELLED.fullmatch(ast.unparse(function)):
                yield from self._walk(first, bindings, is_label=True)
                return
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                bindings = bindings | _bindings(node)
            case ast.JoinedStr() | ast.Constant() | ast.BinOp() | ast.IfExp():
                if variants := self._written_out(node, bindings):
                    yield from ((node, variant, is_label) for variant in variants)
                    return
        for child in ast.iter_child_nodes(node):
            yield from self._walk(child, bindings)

    def _written_out(self, node: ast.expr, bindings: _Bindings) -> list[_Variant]:
        """Returns the strings that an expression can be, or none if it is not made of literals."""
        match node:
            case ast.Constant(str(text)):
                return [(text,)]
            case ast.JoinedStr(values):
                return _joined([self._part(value, bindings) for value in values])
            case ast.BinOp(left, ast.Add(), right) if self._written_out(left, bindings):
                return _joined([self._part(side, bindings) for side in (left, right)])
            case ast.IfExp(_, body, orelse):
                return self._either([body, orelse], bindings)
            case ast.Name(name) | ast.Call(ast.Name(name)) if name in bindings:
                variants = self._either(bindings[name], {other: bindings[other] for other in bindings.keys() - {name}})
                self._inlined.update(bindings[name] if variants else ())
                return variants
        return []

    def _either(self, nodes: list[ast.expr], bindings: _Bindings) -> list[_Variant]:
        choices = [self._written_out(node, bindings) for node in nodes]
        return [variant for choice in choices for variant in choice] if all(choices) else []

    def _part(self, node: ast.expr, bindings: _Bindings) -> list[_Variant]:
        format_spec = ""
        if isinstance(node, ast.FormattedValue):
            format_spec = ast.unparse(node.format_spec)[2:-1] if node.format_spec else ""
            node = node.value
        if re.fullmatch(r"(?:\w+\.)?unit", ast.unparse(node)):
            return [(_Hole("unit"),)]
        return self._written_out(node, bindings) or [(_hole(node, format_spec),)]


def _joined(parts: list[list[_Variant]]) -> list[_Variant]:
    return [tuple(piece for variant in choice for piece in variant) for choice in product(*parts)]
