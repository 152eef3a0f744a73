"""The answer of every call that changes what is on show: the conversation, and what the page says around it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from chat import dictation
from chat.branches import Branches
from chat.drafts import Drafts
from chat.ratings import Ratings
from messages.owners import USER, is_anonymous
from settings.server import ServerSettings
from ui import transcript
from ui.calls.call import Body
from ui.calls.drafts import describe
from ui.settings_panel import panel_values
from web.accounts import account_of

Opened = dict[str, Any]


class WithKnown(Body):
    """The body of a call that answers with the conversation."""

    known: frozenset[str] = frozenset()
    """Digests of messages that the page holds, which the answer may leave out. See `ui.known`."""


@dataclass(frozen=True, slots=True)
class Opener:
    """Builds what server.js takes in `show`."""

    _settings: ServerSettings
    _branches: Branches
    _drafts: Drafts
    _ratings: Ratings
    _offers: transcript.Offers
    _dictation: dictation.Dictation

    def opened(self, owner: str, id: str | None, known: Collection[str] = (), *, through: str = "") -> Opened:
        """Describes a conversation, or with None a new one.

        `through` is a message whose branch is shown in place of the conversation's own.
        """
        ratings = self._ratings.of(owner, id) if id else {}
        thumbs = transcript.Thumbs(self._settings.feedback, not self._settings.is_private)
        # The messages are read first, as a failed comparison puts the old settings back just before it ends.
        messages = transcript.snapshot(self._branches, owner, id, known, through, thumbs, ratings, self._offers)
        heading: Opened = {"conversation": id, "title": "", "model": "", "expires": None, "rated": bool(ratings)}
        settings = {}
        if id:
            stored = self._branches.conversation(owner, id)
            heading["title"] = stored.title
            heading["model"] = stored.settings.get("model", "")
            settings = stored.settings
            heading["expires"] = stored.expires if self._settings.removes_expired else None
        heading["settings"] = panel_values(self._settings.default_reply, settings | self._settings.locked)
        return heading | self._about_visitor(owner) | messages

    def drafts(self, owner: str, id: str | None) -> Opened:
        """Returns what a page needs as it comes to a conversation: the drafts, and the default settings."""
        return {"drafts": describe(self._drafts, owner, id), "defaults": panel_values(self._settings.default_reply, {})}

    def _about_visitor(self, owner: str) -> Opened:
        turns_per_minute = self._settings.turns_per_minute
        return {
            # The seconds between Live's frames. It leaves a quarter of the visitor's turns for the chat.
            "pace": 60 / turns_per_minute * 4 / 3 if turns_per_minute else 0,
            "lifetime": self._settings.expire_hours if is_anonymous(owner) else 0,
            "user": owner.removeprefix(USER) if owner.startswith(USER) else "",
            "account": account_of(owner),
            "hosted": not self._settings.is_private,
            "dictation_seconds": dictation.SECONDS if self._dictation.is_on else 0,
            "locked": self._settings.locked,
        }
