"""How sure the model was: the probabilities of a reply's tokens, and branching from an alternative."""

import io
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat.probabilities import placed
from messages.errors import NotFound
from messages.events import Logprobs
from messages.parts import Reasoning, Text, ToolCall
from messages.reply import Reply
from tests.support.files import INPUTS, user
from tests.support.tokens import step, token, written
from tests.support.visitor import Visitor
from tests.support.waiting import until

RECEIPT = ("Total", ":", " ", ("1", 0.55, {"7": 0.4, "4": 0.03, "9": 0.001}), "2", ".", "50")


def words(reply, probabilities):
    return [(reply.text[one.start : one.end], one.probability) for one in probabilities]


def stored(me):
    return words(me.branch[-1].reply, me.app.branches.probabilities(me.branch[-1]))


@pytest.fixture
def me(start, script):
    me = Visitor(start())
    script.write(*written(*RECEIPT), None)
    me.send(me.upload(INPUTS / "exif-6.jpg"), "Total?")
    me.finished()
    return me


def test_reasoning_that_holds_the_answer_does_not_lend_it_its_probabilities():
    steps = [step("<think>"), step("42", 0.2), step("</think>"), step("\n\n"), step("42", 0.7)]
    reply = Reply(parts=(Reasoning("42"), Text("42")))
    assert words(reply, placed(steps, Reply(), reply)) == [("42", 0.7)]


def test_each_round_of_look_closer_keeps_its_own_tokens():
    steps = [step(" Zoom", 0.5), step("<tool_call>"), step("{}"), step("</tool_call>"), step("It is", 0.8), step(" 7")]
    reply = Reply(parts=(Text("Zoom"), ToolCall("a", "zoom", "{}"), Text("\n\nIt is 7")))
    assert words(reply, placed(steps, Reply(), reply)) == [("Zoom", 0.5), ("It is", 0.8), (" 7", 1)]


def test_a_character_of_several_tokens_is_as_likely_as_all_of_them():
    first, rest = "猫".encode()[:2], "猫".encode()[2:]
    steps = [step(first, 0.5, {"狗": 0.3, b"\xe9": 0.1, "<|im_end|>": 0.1}), step(rest, 0.5), step("。")]
    [cat, _] = placed([*steps, Logprobs(token("</s>", 1), (), shown=False)], Reply(), Reply(parts=(Text("猫。"),)))
    assert cat == (0, 1, 0.25, (("狗", 0.3),))


@given(st.text(min_size=1).filter(lambda text: text == text.strip("\n")), st.text(), st.data())
def test_tokens_cover_just_what_the_model_wrote_however_its_bytes_are_split(text, start, data):
    spelt = text.encode()
    cuts = sorted({0, len(spelt), *data.draw(st.lists(st.integers(0, len(spelt))))})
    steps = [step(spelt[begin:end], 0.9) for begin, end in pairwise(cuts)]
    reply = Reply(parts=(Text(start + text),))
    found = placed(steps, Reply(parts=(Text(start),)), reply)
    assert ("".join(word for word, _ in words(reply, found)), found[0].start) == (text, len(start))


def test_an_alternative_starts_a_branch_that_the_model_goes_on_from(me, script):
    first = me.branch[-1]
    assert me.app.branches.probabilities(first)[3].alternatives == (("7", 0.4), ("4", 0.03))
    script.write(*written(("2", 0.8), ".", "00"), None)
    me.app.chat.take_alternative(me.asking, first.id, 3, 0)
    assert (me.finished().text, script.asked[-1][1].prefill) == ("Total: 72.00", "Total: 7")
    assert stored(me) == [("Total", 1), (":", 1), (" ", 1), ("7", 0.4), ("2", 0.8), (".", 1), ("00", 1)]
    assert me.app.branches.probabilities(me.branch[-1])[3].alternatives == (("1", 0.55), ("4", 0.03))
    assert me.branch[-1].siblings == (first.id, me.branch[-1].id)


@pytest.mark.parametrize("choice", [(3, 2), (0, 0), (7, 0), (-4, 0), (3, -1)])
def test_an_alternative_that_is_not_there_is_refused(me, choice):
    with pytest.raises(NotFound, match="not in the reply"):
        me.app.chat.take_alternative(me.asking, me.branch[-1].id, *choice)


def test_a_stopped_reply_keeps_them_and_continue_adds_to_them(me, script):
    script.write(*written(("No", 0.3)))
    me.send("Sure?")
    until(lambda: me.branch[-1].reply.text)
    me.app.chat.stop("me", me.asking.conversation)
    assert stored(me) == [("No", 0.3)]
    script.closed.wait()
    script.write(*written((" idea", 0.6)), None)
    me.app.chat.retry(me.asking, me.branch[-1].id, carry_on=True)
    me.finished()
    assert stored(me) == [("No", 0.3), (" idea", 0.6)]


def test_an_edited_reply_has_none(me):
    me.app.chat.edit(me.asking, me.branch[-1].id, user("Total: 12.50"))
    assert stored(me) == []


def test_they_follow_a_reply_into_an_archive_and_onto_a_branch_with_a_changed_file(me, script):
    expected = stored(me)
    me.ask(script, "Sure?")
    script.reply("Yes.")
    me.app.chat.revise(me.asking, me.branch[0].id, 0, None, me.branch[-1].id)
    me.finished()
    me.app.archives.write("me", [me.asking.conversation], out := io.BytesIO())
    with me.app.uploads.scratch() as path:
        path.write_bytes(out.getvalue())
        [id] = me.app.archives.read("you", path).added
    copy = me.app.branches.nodes("you", id)[1]
    assert copy.reply.outdated
    assert words(copy.reply, me.app.branches.probabilities(copy)) == expected != []
