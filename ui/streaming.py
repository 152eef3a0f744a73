"""The updates that bring a page's copy of a running reply up to date. Their size does not grow with the reply."""

from dataclasses import asdict
from typing import Any

from messages.conversation import Node
from ui.cited import Cited
from ui.growing_markdown import GrowingMarkdown
from ui.rendering import render

_JSON_FENCE = "~" * 16 + "json\n"
"""Opens a code block that no JSON closes."""


class ReplyUpdates:
    """Remembers what one page has been sent of one reply. streaming.js applies the updates."""

    def __init__(self, node: Node, cited: Cited) -> None:
        self._cited = cited
        self._place = {"standing": "chosen" if node.compared else "", "beside": len(node.compared)}
        self._reasoning = GrowingMarkdown()
        if node.reply and node.reply.structured:
            self._text = GrowingMarkdown(opening=_JSON_FENCE)
        else:
            self._text = GrowingMarkdown(cited.citable)
        self._on_page: object = None

    def update_for(self, node: Node) -> dict[str, Any] | None:
        """Returns what the page lacks of the reply as it now stands, or None if it lacks nothing.

        `frame` is the reply's HTML less its reasoning and text, each of which is a `Growth`. `planned` says that the
        captions of the question's files can now tell what the model got.
        """
        reply = node.reply
        if reply is None:
            return None
        frame = render("reply", node=node, reply=reply, cited=self._cited, remedies=(), is_frame=True, **self._place)
        reasoning, text = self._reasoning.grow(reply.reasoning), self._text.grow(reply.text)
        planned = bool(reply.prompt)
        on_page = (frame, planned, reasoning.version, reasoning.tail, text.version, text.tail)
        if on_page == self._on_page:
            return None
        self._on_page = on_page
        return {"id": node.id, "frame": frame, "planned": planned, "reasoning": asdict(reasoning), "text": asdict(text)}
