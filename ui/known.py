"""Leaves out of an answer the leading messages that the page already holds.

Each message's digest covers it and all before it, so one digest that matches vouches for the whole list up to there.
The page need therefore send only a few.
"""

import hashlib
from collections.abc import Collection, Iterable
from typing import Any

from ui.language import current_language


def unknown_part(messages: Iterable[dict[str, str]], known: Collection[str]) -> dict[str, Any]:
    """Returns `kept`, how many of the page's messages still stand, and the `messages` after those, with digests."""
    rolling = hashlib.sha256(current_language().encode())
    kept = 0
    rest: list[dict[str, str]] = []
    for count, message in enumerate(messages, 1):
        rolling.update(message["html"].encode())  # the HTML holds the id
        digest = rolling.hexdigest()[:16]
        if digest in known:
            kept, rest = count, []
        else:
            rest.append(message | {"digest": digest})
    return {"kept": kept, "messages": rest}
