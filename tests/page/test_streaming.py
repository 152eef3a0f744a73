"""Long replies, which reach the page in pieces."""

import json
import math

import pytest
from playwright.sync_api import expect

from messages import events
from tests.support.waiting import until
from ui.streaming import ReplyUpdates

PROSE = [f"Paragraph {number} has **some** words, and then a few more of them.\n\n" for number in range(100)]
CODE = [f"def function_{number}(value):\n    return value + {number}\n\n" for number in range(100)]
ROWS = [f"| {number} | {'word ' * (1 + number // 20)}| and the last cell |\n" for number in range(100)]

SELECTED = "getSelection().toString().trim()"


def write(tab, script, lines, wrap=str):
    """Writes the lines in four parts, and waits for the page to show each."""
    part = math.ceil(len(lines) / 4)
    for start in range(0, len(lines), part):
        before = tab.reply.text_content()
        script.write(wrap("".join(lines[start : start + part])))
        tab.page.wait_for_function(
            "before => [...document.querySelectorAll('.reply')].at(-1).textContent.length > before",
            arg=len(before),
        )


def paragraphs(lines):
    return [line.replace("**", "").strip() for line in lines]


def begin(tab, script):
    """Starts a reply. After the refresh that follows its plan, text can reach the page only by updates."""
    with tab.page.expect_response("**/call/open"):
        tab.send("Go")
    tab.page.route("**/call/open", lambda route: route.abort())
    script.write("Begun.\n\n")
    expect(tab(".body[data-growing]")).to_have_text("Begun.")


def test_a_selection_and_an_open_block_outlast_the_pieces_and_their_joining(tab, script):
    tab.send("Go")
    write(tab, script, PROSE, events.ReasoningDelta)
    tab(".thought summary").click()
    expect(tab(".thought p")).to_have_text(paragraphs(PROSE))
    write(tab, script, ["```python\n", *CODE, "```\n", "Select me.\n\n"])
    tab.reply.get_by_text("Select me.").dblclick(position={"x": 10, "y": 10})
    write(tab, script, PROSE)
    expect(tab(".body > p")).to_have_text(["Select me.", *paragraphs(PROSE)])
    expect(tab(".code.continued").first).to_be_attached()
    assert tab.page.evaluate(SELECTED) == "Select"

    script.write(None)
    tab.finished()
    expect(tab(".body .code")).to_have_count(1)
    assert tab(".body code").text_content() == "".join(CODE)
    assert tab.page.evaluate(SELECTED) == "Select"
    expect(tab(".thought p").first).to_be_visible()


def test_split_code_looks_like_one_block_and_is_copied_whole(visit, script):
    tab = visit(permissions=["clipboard-read", "clipboard-write"])
    begin(tab, script)
    write(tab, script, ["```python\n", *CODE, "```\n```\n", "another block"])
    expect(tab.reply).to_contain_text("another block")
    *parts, _ = [part.bounding_box() for part in tab(".body .code").all()]
    assert len(parts) > 2
    assert [part["y"] for part in parts[1:]] == pytest.approx([part["y"] + part["height"] for part in parts[:-1]])
    expect(tab.page.get_by_role("button", name="Copy", exact=True)).to_have_count(2)
    tab.page.get_by_role("button", name="Copy", exact=True).first.click()
    assert tab.page.evaluate("navigator.clipboard.readText()") == "".join(CODE)


@pytest.mark.parametrize("width", [1280, 390])
def test_a_split_table_has_one_head_and_columns_that_line_up(visit, script, width):
    tab = visit(viewport={"width": width, "height": 800})
    begin(tab, script)
    write(tab, script, ["| a | b | c |\n|---|---|---|\n" + ROWS[0], *ROWS[1:]])
    expect(tab(".body td:first-child")).to_have_text([str(number) for number in range(100)])
    assert tab(".body table").count() > 2
    expect(tab(".body th:visible")).to_have_text(["a", "b", "c"])
    lefts = tab(".body td:last-child").evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().left)")
    assert max(lefts) - min(lefts) < 1


def test_an_update_leaves_the_settled_text_alone_and_typesets_its_own_maths(tab, script):
    begin(tab, script)
    write(tab, script, PROSE)
    first = tab(".body > p").first
    first.evaluate("node => node.title = 'a morph would take this off'")
    script.write("$$\nx^2\n$$\n\nAnd $y$.")
    expect(tab(".body .katex")).to_have_count(2)
    assert first.get_attribute("title")


def test_a_page_opened_in_mid_reply_gets_all_of_it(tab, script):
    tab.send("Go")
    write(tab, script, PROSE[:60])
    tab.page.reload()
    expect(tab(".body[data-growing] > p")).to_have_text(paragraphs(PROSE[:60]))
    write(tab, script, PROSE[60:])
    expect(tab(".body > p")).to_have_text(paragraphs(PROSE))


def test_text_that_turns_out_to_be_reasoning_moves_there(tab, script):
    begin(tab, script)
    write(tab, script, PROSE)
    script.write(events.ReasoningDelta("", claims_text=True), "The answer.")
    expect(tab(".body[data-growing]")).to_have_text("The answer.")
    expect(tab(".thought p")).to_have_text(["Begun.", *paragraphs(PROSE)])


def test_structured_output_streams_as_code_and_is_indented_once_whole(tab, script):
    items = [{"label": f"*thing {number}*"} for number in range(200)]
    text = json.dumps(items)
    tab.set("JSON schema", '{"type": "array"}')
    tab.send("Go")
    write(tab, script, text)
    script.write(" ")
    expect(tab(".code.continued").last).to_contain_text('199*"}]')
    assert "".join(tab(".body code").all_text_contents()).replace("\n", "").strip() == text
    script.write(None)
    tab.finished()
    assert tab(".body code").text_content().strip() == json.dumps(items, indent=2)


def test_a_page_that_misses_a_piece_follows_again(tab, script, monkeypatch):
    update_for, dropped = ReplyUpdates.update_for, []

    def lossy(self, node):
        update = update_for(self, node)
        if update and update["text"]["settled"] and not dropped:
            dropped.append(update)
            return None
        return update

    monkeypatch.setattr(ReplyUpdates, "update_for", lossy)
    begin(tab, script)
    script.write("".join(PROSE))
    until(lambda: dropped)
    script.write("The end.")
    expect(tab.reply).to_contain_text("The end.")
    assert tab(".body > p").all_inner_texts() == ["Begun.", *paragraphs(PROSE), "The end."]
