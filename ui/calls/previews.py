"""The calls that show a message or a draft, and change no conversation. The gauge also starts the warming."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from chat.branches import Branches
from chat.preview import Previews
from messages.errors import NotFound
from messages.parts import Text
from turns.workers import Workers
from ui import confidence
from ui.calls.call import Body, Call, InConversation
from ui.calls.forms import DraftBody, Forms
from ui.language import translate_all, translate_message
from ui.rendering import render


class MessageBody(InConversation):
    message: str


class GaugeBody(DraftBody):
    message: str = ""
    """The message that the draft will replace, if it is an edit."""
    leaf: str = ""
    """The last message that the page has on show."""


class PartBody(DraftBody):
    accompanied: bool = False
    """Whether the file's message has other pictures."""


@dataclass(frozen=True, slots=True)
class PreviewCalls:
    """Renders what `Previews` and `Branches` find."""

    _forms: Forms
    _branches: Branches
    _previews: Previews
    _workers: Workers

    @property
    def calls(self) -> list[Call[Any]]:
        return [
            Call("source", MessageBody, self.source),
            Call("seen", MessageBody, self.seen),
            Call("confidence", MessageBody, self.confidence),
            Call("gauge", GaugeBody, self.gauge, slow="planning"),
            Call("preview-part", PartBody, self.part, slow="planning"),
            Call("index", DraftBody, self.index, slow="index"),
            Call("progress", Body, self.progress),
        ]

    def source(self, owner: str, body: MessageBody) -> list[object]:
        """Returns a message as the composer takes it: strings and files. A reply's drawing is left out."""
        message = self._branches.node(owner, body.conversation, body.message).message
        pieces: list[object] = []
        for part in message.parts:
            if isinstance(part, Text):
                pieces.append(part.text)
            elif message.role == "user":
                pieces.append({"file": part.attachment.public, "view": asdict(part.view)})
        return pieces

    def seen(self, owner: str, body: MessageBody) -> str:
        """Returns the HTML of "What the model saw"."""
        node = self._branches.node(owner, body.conversation, body.message)
        shown = self._branches.shown(node)
        model, settings = (node.reply.model, node.reply.settings) if node.reply else ("", None)
        return render("seen", model=model, settings=settings, shown=shown, remote=bool(shown and shown.remote))

    def confidence(self, owner: str, body: MessageBody) -> dict[str, Any]:
        """Returns the HTML of a reply with its doubtful words marked, and the tokens that it refers to."""
        node = self._branches.node(owner, body.conversation, body.message)
        if not (reply := node.reply):
            raise NotFound("That reply is not here.")
        tokens = self._branches.probabilities(node)
        text = (confidence.render_verbatim if reply.structured else confidence.render)(reply.text, tokens)
        coverage = {"has_tokens": bool(tokens), "is_partial": bool(tokens and reply.text[: tokens[0].start].strip())}
        html = render("confidence", reply=reply, text=text, doubts=confidence.DOUBTS, **coverage)
        return {"html": html, "tokens": confidence.describe(reply.text, tokens)}

    def gauge(self, owner: str, body: GaugeBody) -> dict[str, Any] | None:
        turn_settings = self._forms.turn_settings(owner, body)
        gauge = self._previews.gauge(turn_settings, self._forms.draft(owner, body), body.message, body.leaf)
        if gauge is None:
            return None
        chips = [
            {
                "tokens": seen.tokens,
                "summary": translate_message(seen.summary),
                "warnings": translate_all(seen.warnings),
            }
            for seen in gauge.seen
        ]
        unindexed = [{"file": part.attachment.public, "view": asdict(part.view)} for part in gauge.unindexed]
        return asdict(replace(gauge, seen=(), unindexed=())) | {"seen": chips, "unindexed": unindexed}

    def part(self, owner: str, body: PartBody) -> str:
        """Returns the HTML of what the model would get of one file, for the question that comes with it."""
        model, draft = self._forms.model(body), self._forms.draft(owner, body)
        if not draft.media:
            return ""
        seen = self._previews.part(owner, model, draft.media[0], draft.text, accompanied=body.accompanied)
        return render("seen_part", model=model, remote=self._previews.is_remote(model), seen=seen)

    def index(self, owner: str, body: DraftBody) -> list[str]:
        """Indexes the body's files, for as long as the page waits. Returns any notices."""
        model, files = self._forms.model(body), self._forms.draft(owner, body).media
        return translate_all(notice for part in files for notice in self._previews.index(owner, model, part))

    def progress(self, owner: str, body: Body) -> dict[str, Any]:
        """Returns how far the slow work that the visitor is waiting for has come, by its kind."""
        found = self._workers.progress(owner).items()
        return {kind: {"label": translate_message(one.label), "fraction": one.fraction} for kind, one in found}
