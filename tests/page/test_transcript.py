import codecs
import csv
import io
import json
import re

import pytest
from playwright.sync_api import expect

from messages import events
from messages.seen import Mark
from tests.support.files import EXAMPLES, INPUTS
from tests.support.server import health
from tests.support.waiting import until

CAT = EXAMPLES / "cat.jpg"
RICH = """# Title
Typed <div>tags</div>, $5 and 2*3*4. ![leak](http://127.0.0.1:9/leak) <img src="http://127.0.0.1:9/leak">

| a | b |
|---|---|
| 1 | a_rather_long_cell_that_is_wider_than_any_phone_could_show |

```python
def f(x):
    return "<b>" + "a line that is much wider than a phone's screen can show"
```

$$\\frac{a}{b}$$ and $\\href{http://127.0.0.1:9/}{x} \\includegraphics{http://127.0.0.1:9/x}$
"""


@pytest.mark.parametrize("width", [1280, 390])
def test_markdown_streams_into_code_tables_and_maths_that_fit_the_screen(visit, script, width):
    tab = visit(viewport={"width": width, "height": 800}, permissions=["clipboard-read", "clipboard-write"])
    script.write(*RICH.splitlines(keepends=True), None)
    assert "Typed <div>tags</div>, $5 and 2*3*4." in tab.ask(CAT, "Show me")
    expect(tab(".body td").first).to_have_text("1")
    expect(tab(".body .code .k").first).to_have_text("def")
    expect(tab(".body .katex .mfrac")).to_be_visible()
    expect(tab(".body img")).to_have_count(0)
    for button, text in (("Copy", RICH.split("```")[1].removeprefix("python\n")), ("Copy the reply", RICH)):
        tab.button(button).click()
        assert tab.page.evaluate("navigator.clipboard.readText()") == text
    expect(tab(".figures summary span")).to_have_text([re.compile("one|two"), "8.0 tokens/s"])
    expect(tab.reply.get_by_text("first token 0.25 s")).to_be_hidden()
    tab(".figures summary").click()
    expect(tab.reply.get_by_text("first token 0.25 s")).to_be_visible()
    assert tab("#scroller").evaluate("one => one.scrollWidth <= one.clientWidth")
    send = tab("#send").bounding_box()
    assert send["x"] + send["width"] <= width
    assert send["y"] + send["height"] <= 800


TABLE = """| Item | Price |
|---|--:|
| **Tea**, "green"<br>large | -1,250.50 |
| =HYPERLINK("x") | -2+3 |
| 寿司; $x^2$ | - |
"""


def test_a_table_is_copied_and_saved_for_a_spreadsheet_with_no_formula_in_it(visit, script):
    tab = visit(permissions=["clipboard-read", "clipboard-write"])
    script.write(TABLE)
    tab.send("Go")
    expect(tab(".body td")).to_have_count(6)
    expect(tab(".table .bar")).to_be_hidden()
    script.write(None)
    rows = [["Item", "Price"], ['Tea, "green"\nlarge', "-1,250.50"], ['\'=HYPERLINK("x")', "'-2+3"], ["寿司; x^2", "-"]]
    saved = tab.download("Save as CSV").path().read_bytes()
    assert saved.startswith(codecs.BOM_UTF8)
    assert list(csv.reader(io.StringIO(saved.decode("utf-8-sig")))) == rows
    tab.button("Copy the table").click()
    expect(tab("#spoken")).to_have_text("Copied")
    assert list(csv.reader(io.StringIO(tab.page.evaluate("navigator.clipboard.readText()")), "excel-tab")) == rows


def test_a_reload_picks_the_reply_up_and_the_next_message_can_be_typed_meanwhile(tab, script):
    expect(tab("#stop")).to_be_hidden()
    script.write("One, ")
    tab.send(CAT, "Count")
    expect(tab.reply).to_contain_text("One,")
    tab.page.reload()
    expect(tab("#stop")).to_be_visible()
    tab.write("Next")
    tab.page.keyboard.press("Enter")
    expect(tab("#problem")).to_contain_text("still being written")
    script.write("two, ")
    expect(tab.reply).to_contain_text("One, two,")
    tab("#stop").click()
    expect(tab("#stop")).to_be_hidden()
    assert script.closed.wait(30)
    expect(tab("#composer")).to_have_text("Next")
    script.reply("three.")
    tab.button("Continue").click()
    expect(tab.reply).to_contain_text("One, two, three.")
    tab.button("Previous version").click()
    expect(tab(".siblings")).to_contain_text("1/2")
    expect(tab(".ending")).to_have_text("Stopped")


def test_a_screen_reader_hears_that_a_reply_has_ended_and_nothing_of_it_before(tab, script):
    tab.page.evaluate("""() => {
      window.heard = [];
      const isLive = (node) => (node.parentElement ?? node).closest?.("[aria-live], [role=status], [role=alert]");
      const note = ({ target }) => isLive(target.firstChild ?? target) && heard.push(target.textContent);
      new MutationObserver((changes) => changes.forEach(note))
        .observe(document.querySelector("#main"), { subtree: true, childList: true, characterData: true });
    }""")

    def heard(count):
        def so_far():
            return [text for text in tab.page.evaluate("heard") if "One" in text]

        return tab.until(lambda: len(so_far()) >= count and so_far())

    for count in (1, 2):
        tab.send("Count")
        for piece, shown in (("One, ", "One,"), ("**two**.\n```\nthree\n```", "three")):
            script.write(piece)
            expect(tab.reply).to_contain_text(shown)
        script.write(None)
        assert heard(count) == ["The reply has finished. One, two.\nthree"] * count
    script.write("One,")
    tab.send("Count")
    expect(tab.reply).to_contain_text("One,")
    tab("#stop").click()
    assert heard(3)[2:] == ["The reply has stopped before its end. One,"]


def test_the_view_follows_the_reply_until_the_reader_scrolls_up(tab, script):
    def grow(word):
        script.write("line\n\n" * 40 + word + "\n\n")
        expect(tab.reply).to_contain_text(word)
        return tab.reply.get_by_text(word)

    tab.send("Go")
    expect(grow("first")).to_be_in_viewport()
    tab.page.mouse.move(700, 300)
    tab.page.mouse.wheel(0, -500)
    expect(tab("#to-end")).to_be_visible()
    expect(grow("second")).not_to_be_in_viewport()
    tab("#to-end").click()
    expect(grow("third")).to_be_in_viewport()


def test_reasoning_streams_into_a_folded_block_that_stays_as_the_reader_leaves_it(tab, script):
    script.write(events.Progress("Looking at cat.jpg", 0.5))
    tab.send(CAT)
    expect(tab(".progress")).to_have_text("Looking at cat.jpg")
    script.write(events.ReasoningDelta("Let me see"))
    expect(tab(".thought summary")).to_have_text("Thinking…")
    expect(tab(".thought .markdown")).to_be_hidden()
    tab(".thought summary").click()
    script.write(events.ReasoningDelta(" more."), "A cat.", None)
    assert tab.finished() == "A cat."
    expect(tab(".thought .markdown")).to_be_visible()


@pytest.mark.parametrize("name", ["plain.mp4", "IMG_0003.MOV"])
def test_a_time_in_a_reply_seeks_the_video(tab, script, name):
    script.reply("It turns at 0:04.")
    tab.ask(INPUTS / name, "When?")
    tab.button("0:04").click()
    tab.page.wait_for_function("document.querySelector('#transcript video').played.length > 0")
    assert tab("#transcript video").evaluate("video => video.played.start(0)") == pytest.approx(4, abs=0.1)


def test_marks_are_drawn_on_their_picture_and_saved_as_json(tab, script):
    tab.send(CAT, "Where?")
    file = tab(".file").get_attribute("data-file")
    script.write("Here.", events.Marked((Mark("<b>eye</b>", (0, 150, 451, 225), "cat.jpg", (451, 300), file),)), None)
    tab.finished()
    expect(tab(".marked img")).to_have_js_property("naturalWidth", 451)
    picture, box = tab(".marked img").bounding_box(), tab(".mark").bounding_box()
    assert (box["y"] - picture["y"], box["width"], box["height"]) == pytest.approx((150, 451, 75), abs=1)
    expect(tab(".mark")).to_have_text("<b>eye</b>")
    with tab.page.expect_download() as download:
        tab.button("Download as JSON").click()
    assert json.loads(download.value.path().read_text())[0]["box"] == [0, 150, 451, 225]


def test_an_earlier_file_is_replaced_or_removed_on_a_new_branch(tab, script):
    script.reply("A cat.")
    tab.ask(CAT, "What?")
    tab(".caption").click()
    tab("#editor input[type=file]").set_input_files(EXAMPLES / "coffee.jpg")
    expect(tab("#editor h2")).to_have_text("coffee.jpg")
    script.reply("Coffee.")
    tab.button("Apply and ask again").click()
    expect(tab.reply).to_contain_text("Coffee.")
    tab.finished()
    tab(".caption").click()
    script.reply("Nothing.")
    tab.button("Remove").click()
    expect(tab.reply).to_contain_text("Nothing.")
    assert [[part.attachment.name for part in asked[0].media] for asked, _ in script.asked[-2:]] == [["coffee.jpg"], []]
    expect(tab(".user .siblings")).to_contain_text("3/3")


def test_new_chat_leaves_the_old_one_in_the_list_still_being_answered(tab, script):
    tab.send("<i>First</i> chat")
    tab("#new-chat").click()
    expect(tab(".message")).to_have_count(0)
    expect(tab("#stop")).to_be_hidden()
    script.reply("Done.")
    tab.page.reload()
    expect(tab("#welcome")).to_be_visible()
    tab("#history").get_by_text("<i>First</i> chat").click()
    expect(tab.reply).to_contain_text("Done.")


def test_another_visitor_sees_neither_the_conversation_nor_its_files(visit, script, address):
    mine, theirs = visit(), visit()
    script.reply("A cat.")
    mine.ask(CAT, "Private")
    file = f"{address}gradio_api/peekchat/media/{mine('.file').get_attribute('data-file')}"
    assert mine.page.request.get(f"{file}/download").body() == CAT.read_bytes()
    for form in ("preview", "download", "play", "pixels"):
        assert theirs.page.request.get(f"{file}/{form}").status == 404
    assert mine.page.request.get(f"{file}/download", headers={"sec-fetch-site": "cross-site"}).status == 403
    theirs.page.goto(mine.page.url)
    expect(theirs("#problem")).to_have_text("That conversation is not here.")
    expect(theirs(".message, #history li")).to_have_count(0)


def test_the_page_works_while_a_model_loads_and_a_failed_load_leaves_the_old_one(tab, script, address):
    until(lambda: health(address) == 200)
    expect(tab("#status")).to_contain_text("make-believe")
    script.may_load.clear()
    tab.pick_model("three")
    expect(tab("#status")).to_have_text("Loading three")
    expect(tab("#loading")).to_have_js_property("value", 0.4)
    assert health(address) == 200  # turns wait for a switch, so it is no outage
    script.reply("Hello.")
    tab.send("Hi")
    script.may_load.set()
    assert tab.finished() == "Hello."
    expect(tab(".figures")).to_contain_text("three")
    tab.pick_model("broken")
    expect(tab("#model-note")).to_have_text("broken is incomplete.")
    expect(tab("#model-menu")).to_have_text("three")
    script.reply("Still here.")
    assert tab.ask("Hi") == "Still here."
