"""The conversation as HTML: the messages that a page lacks, and then the reply that is being written."""

import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import anyio
from cachetools import LRUCache, cached

from chat.branches import Branches
from chat.linked_files import Link
from chat.ratings import Rating
from messages.conversation import Node
from messages.parts import Detail, Media, Message, Text
from messages.reply import Reply
from messages.seen import Seen
from ui.cited import Cited
from ui.known import unknown_part
from ui.language import language_key
from ui.remedies import Remedies, remedies_for
from ui.rendering import render
from ui.streaming import ReplyUpdates

_TICK = 0.07
"""Seconds between looks at a running reply. They are closer while its first token is due."""


@dataclass(frozen=True, slots=True)
class Thumbs:
    """Whether replies can be rated, and whether a rating is shared with an operator."""

    are_offered: bool = False
    are_shared: bool = False


class _Place(NamedTuple):
    """Where a reply stands. `standing` is "chosen" or "other" for one of `beside` replies that are side by side."""

    last: bool
    standing: str
    beside: int


@dataclass(frozen=True, slots=True)
class Offers:
    """Finds what to offer under the last question: more detail for its shrunk pictures, and the files of its links."""

    sharper_details: Callable[[str, Message], Mapping[Media, Detail | None]] = lambda model, message: {}
    links: Callable[[str], Sequence[Link]] = lambda text: ()


_NO_THUMBS, _NO_OFFERS = Thumbs(), Offers()


def _question(node: Node, seen: dict[object, Seen], offers: Offers, last_reply: Reply | None) -> str:
    """Renders a user's message. `last_reply` is its answer, if that ends the branch."""
    is_answered = last_reply is not None and last_reply.status != "running"
    sharper = offers.sharper_details(last_reply.model, node.message) if last_reply and is_answered else {}
    words = " ".join(part.text for part in node.message.parts if isinstance(part, Text))
    links = offers.links(words) if last_reply else ()
    return render("question", node=node, seen=seen, sharper=sharper, links=links, is_answered=is_answered)


def _reply(node: Node, cited: Cited, thumbs: Thumbs, rating: Rating | None, remedies: Remedies, place: _Place) -> str:
    """Renders a reply whole."""
    controls = {"thumbs": thumbs, "rating": rating, "remedies": remedies}
    return render("reply", node=node, reply=node.reply, cited=cited, is_frame=False, **controls, **place._asdict())


# Every earlier reply comes by again at each turn.
_kept_reply = cached(LRUCache(20_000_000, len), key=language_key, lock=threading.Lock())(_reply)


def _latest_seen(branches: Branches, nodes: Sequence[Node]) -> dict[object, Seen]:
    shown = next(filter(None, (branches.shown(node) for node in reversed(nodes) if node.reply)), None)
    return {(seen.attachment, seen.view): seen for seen in shown.seen if not seen.is_addition} if shown else {}


def _messages(
    nodes: Sequence[Node],
    seen: dict[object, Seen],
    thumbs: Thumbs,
    ratings: Mapping[str, Rating],
    offers: Offers,
) -> Iterator[dict[str, str]]:
    """Yields the id and HTML of each message on show. Compared replies come side by side."""
    cited = Cited()
    files: list[Media] = []
    for at, node in enumerate(nodes):
        cited = cited.after([node])
        if not node.reply:
            files += node.message.media
            last_reply = nodes[-1].reply if at == len(nodes) - 2 else None
            yield {"id": node.id, "html": _question(node, seen, offers, last_reply)}
            continue
        for other in node.compared or [node]:
            standing = "" if not node.compared else "chosen" if other.id == node.id else "other"
            shown = other if standing == "other" else node
            place = _Place(shown is nodes[-1], standing, len(node.compared))
            remedies = () if standing == "other" else remedies_for(shown, nodes[at - 1], files, is_last=place.last)
            yield {"id": other.id, "html": _kept_reply(shown, cited, thumbs, ratings.get(shown.id), remedies, place)}


def snapshot(
    branches: Branches,
    owner: str,
    conversation: str | None,
    known: Collection[str] = (),
    through: str = "",
    thumbs: Thumbs = _NO_THUMBS,
    ratings: Mapping[str, Rating] | None = None,
    offers: Offers = _NO_OFFERS,
) -> dict[str, Any]:
    """Returns the conversation's branch, or the one `through` a message, less what the digests in `known` vouch for."""
    nodes = branches.nodes(owner, conversation, through)
    leaf = nodes[-1].id if nodes else ""
    is_aside = bool(conversation and through and branches.conversation(owner, conversation).leaf != leaf)
    is_running = any(node.reply and node.reply.status == "running" for node in nodes[-1:])
    if conversation and is_aside:
        is_running = branches.running(owner, conversation) is not None
    return {
        **unknown_part(_messages(nodes, _latest_seen(branches, nodes), thumbs, ratings or {}, offers), known),
        "leaf": leaf,
        "aside": is_aside,
        "running": is_running,
    }


async def follow(branches: Branches, owner: str, conversation: str) -> AsyncIterator[dict[str, Any] | None]:
    """Yields an update of the running reply at every tick, or None if nothing has changed. It ends with the reply."""
    job = await anyio.to_thread.run_sync(branches.running, owner, conversation)
    nodes = await anyio.to_thread.run_sync(branches.nodes, owner, conversation)
    if not job and nodes and nodes[-1].reply and nodes[-1].reply.status == "running":
        await anyio.sleep(1)  # another peekchat is writing it, and the page will look again
    if not job or not nodes:
        return
    updates = ReplyUpdates(nodes[-1], Cited().after(nodes))
    while job.is_running:
        node = job.node
        yield await anyio.to_thread.run_sync(updates.update_for, node)
        is_first_token_due = node.reply and node.reply.prompt and node.reply.progress
        await anyio.sleep(_TICK / 4 if is_first_token_due else _TICK)
