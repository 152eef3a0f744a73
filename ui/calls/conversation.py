"""The calls that read and add to the conversation on show."""

from dataclasses import asdict, replace
from typing import Any

from chat import foresight
from ui import transcript
from ui.calls.call import Call, Calls
from ui.rendering import render

_HISTORY_LENGTH = 200


def _opened(call: Call, conversation: str | None) -> dict[str, Any]:
    recent = call.chat.store.recent(call.owner, _HISTORY_LENGTH)
    if conversation is None and call.arguments.latest and recent:
        conversation = recent[0].id
    history = [{"id": one.id, "title": one.title} for one in recent]
    return {
        "conversation": conversation,
        "history": history,
        **transcript.snapshot(call.chat, call.owner, conversation),
    }


def _revise(call: Call) -> dict[str, Any]:
    part = next(iter(call.draft.media), None)
    return _opened(call, call.chat.revise(call.asking, call.arguments.message, call.arguments.index, part))


def _switch(call: Call) -> dict[str, Any]:
    call.chat.switch(call.owner, call.conversation, call.arguments.message)
    return _opened(call, call.conversation)


def _gauge(call: Call) -> dict[str, Any] | None:
    gauge = foresight.gauge(call.chat, call.asking, call.draft)
    if gauge is None:
        return None
    chips = [{"tokens": seen.tokens, "summary": seen.summary, "warnings": seen.warnings} for seen in gauge.seen]
    return asdict(replace(gauge, seen=())) | {"seen": chips}


def _seen(call: Call) -> str:
    node, shown = call.chat.shown(call.owner, call.conversation, call.arguments.message)
    return render(
        "seen", model=node.reply.model if node.reply else "", shown=shown, remote=bool(shown and shown.remote)
    )


def _foresee(call: Call) -> str:
    model, accompanied = call.asking.model, call.arguments.accompanied
    remote = call.chat.models.open(model).capabilities.remote
    return "".join(
        render(
            "seen_part",
            model=model,
            remote=remote,
            seen=foresight.foresee(call.chat, model, part, accompanied=accompanied),
        )
        for part in call.draft.media[:1]
    )


CALLS: Calls = {
    "open": lambda call: _opened(call, call.arguments.conversation),
    "send": lambda call: _opened(call, call.chat.send(call.asking, call.draft)),
    "retry": lambda call: _opened(call, call.chat.retry(call.asking, call.arguments.message)),
    "continue": lambda call: _opened(call, call.chat.retry(call.asking, call.arguments.message, carry_on=True)),
    "stop": lambda call: call.chat.stop(call.owner, call.conversation),
    "revise": _revise,
    "switch": _switch,
    "gauge": _gauge,
    "seen": _seen,
    "foresee": _foresee,
}
