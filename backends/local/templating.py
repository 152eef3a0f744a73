"""Builds the prompt: planned messages, through the family's template, to ids."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any

from backends.items import Item, Piece
from backends.local.family import Family
from backends.local.inputs.tokenized import Prompt, Span
from backends.planning.planner import Planner
from messages.errors import ModelError
from messages.options import Options
from messages.parts import Message, Text, ToolCall
from prompts.literals import defuse, reveal
from prompts.native import Placeholder, TemplateCall, TemplateMessage, alternate
from prompts.tools.definitions import described
from prompts.tools.prompting import Described, in_our_words, with_inline_results

_REPLY_HERE = "\U000ffff2"


def build_prompt(family: Family, planner: Planner, messages: Sequence[Message], options: Options) -> Prompt:
    """Renders and tokenizes a conversation, and finds where each of its items lies in the ids."""
    hidden, named_items = _template_messages(family, planner, messages)
    hidden, tools = _with_tools(family, hidden, options)
    hidden = alternate(hidden, family.template_rules)
    items = [item for item, _ in named_items]
    # Until it is tokenized, the text has a sentinel for each control string that a user typed. See prompts/literals.py.
    text = _open_reply(family, hidden, tools, options)
    native, readable = _revealed(family.native(hidden)), family.preamble() + reveal(text)
    if not family.cached:
        inputs = family.whole_inputs(defuse(text), items)
        ids = inputs.get("decoder_input_ids", inputs.get("input_ids"))
        return Prompt(native, readable, [] if ids is None else ids[0].tolist(), inputs=inputs)
    expanded = family.preamble() + _expand(family, text, items)
    ids = family.codec.encode(expanded, add_special_tokens=family.adds_bos(text))
    # Both renderings must think alike, as that can change earlier text too: Qwen3.8 adds a system message for it.
    closed = family.template(family.native(hidden), thinking=options.asks_to_think, open_reply=False, tools=tools)
    settled = len(ids) - len(family.codec.encode(text[len(closed) :]))
    withheld = "".join(plan.withheld_text for message in messages[-1:] for plan in planner.plan(message))
    likely_reply = tuple(family.codec.encode(family.codec.typed.hide(withheld)))
    return Prompt(native, readable, ids, _spans(family, ids, named_items), settled, likely_reply)


def _with_tools(
    family: Family, turns: list[TemplateMessage], options: Options
) -> tuple[list[TemplateMessage], Described]:
    """Returns the turns and the tools as the model's template is to get them."""
    tools = [family.codec.typed.hide_within(described(tool)) for tool in options.tools]
    if not tools and not any(turn.calls or turn.answers for turn in turns):
        return turns, ()
    if not family.tool_rules.is_native:
        return in_our_words(turns, tools), ()
    if family.tool_rules.results_are_strings:
        turns = with_inline_results(turns, lambda slot: family.placeholder(slot.modality))
    return turns, tools


def _template_call(family: Family, call: ToolCall) -> TemplateCall:
    """Returns a call with control strings hidden, and with an id of nine letters and digits, as Mistral needs."""
    id = call.id if re.fullmatch("[a-zA-Z0-9]{9}", call.id) else hashlib.sha256(call.id.encode()).hexdigest()[:9]
    return TemplateCall(id, call.name, family.codec.typed.hide_within(json.loads(call.arguments)))


def _template_messages(
    family: Family, planner: Planner, messages: Sequence[Message]
) -> tuple[list[TemplateMessage], list[tuple[Item, str]]]:
    """Returns the messages with control strings hidden, and their items in order, each with its file's name."""
    hidden, named = [], []
    for message in messages:
        plans = iter(planner.plan(message))
        literals = family.codec.generated if message.role == "assistant" else family.codec.typed
        content: list[str | Placeholder] = []
        words = ""  # neighbouring parts are hidden as one, or two halves could add up to a control token
        for part in message.parts:
            pieces: Sequence[Piece]
            if isinstance(part, Text):
                pieces, name = [part.text], ""
            else:
                # These models continue their prompt, so it has to be the user's words and nothing else.
                keeps_labels = family.capabilities.keeps_history
                pieces = [piece for piece in next(plans).pieces if keeps_labels or isinstance(piece, Item)]
                name = part.attachment.name
            for piece in pieces:
                if isinstance(piece, str):
                    words += piece
                else:
                    content += [literals.hide(words), Placeholder(piece.modality)]
                    named.append((piece, name))
                    words = ""
        ocr = family.capabilities.ocr
        if ocr and message.role == "user" and content and not message.text.strip():
            words += ocr.plain
        turn = TemplateMessage(
            message.role,
            tuple(filter(None, [*content, literals.hide(words)])),
            calls=tuple(_template_call(family, call) for call in message.calls),
            reasoning=family.codec.typed.hide(message.reasoning),
            answers=_template_call(family, message.answers) if message.answers else None,
        )
        hidden.append(turn)
    return hidden, named


def _open_reply(family: Family, messages: list[TemplateMessage], tools: Described, options: Options) -> str:
    """Renders the messages up to where the model goes on writing, which is after any start of the reply given."""
    text = family.template(family.native(messages), thinking=options.asks_to_think, tools=tools)
    if not options.prefill:
        return text
    # A template may put more before a written reply than before an open one, such as a space.
    written = family.native([*messages, TemplateMessage("assistant", (_REPLY_HERE,))])
    lead = family.template(written, thinking=False, open_reply=False, tools=tools).rpartition(_REPLY_HERE)[0]
    if lead.startswith(text):
        text = lead
    if family.reasoning.are_left_open(text):
        text += family.reasoning.closing
    return text + family.codec.generated.hide(options.prefill)


def _expand(family: Family, text: str, items: Sequence[Item]) -> str:
    """Replaces each placeholder in the text with its item's expansion, which has a token for each feature."""
    placeholders = sorted({family.placeholder(item.modality) for item in items}, key=len, reverse=True)
    runs = re.split("|".join(map(re.escape, placeholders)), text) if items else [text]
    if len(runs) != len(items) + 1:
        raise ModelError(f"The chat template of {family.name} placed {len(runs) - 1} of {len(items)} attachments.")
    return runs[0] + "".join(family.layout(item).expansion + run for item, run in zip(items, runs[1:], strict=True))


def _spans(family: Family, ids: list[int], named: Sequence[tuple[Item, str]]) -> tuple[Span, ...]:
    """Finds each item's span, by dealing the prompt's feature tokens out to the items in order."""
    places = [place for place, index in enumerate(ids) if index in family.slot_ids]
    spans, used = [], 0
    for item, name in named:
        slots = family.layout(item).slots
        spans.append(Span(item, name, places[used], places[used + slots - 1] + 1))
        used += slots
    return tuple(spans)


def _revealed(value: Any) -> Any:
    """Returns a copy of nested messages with every hidden control string put back."""
    if isinstance(value, dict):
        return {reveal(key): _revealed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_revealed(inner) for inner in value]
    return reveal(value) if isinstance(value, str) else value
