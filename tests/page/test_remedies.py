import re

from PIL import Image
from playwright.sync_api import expect

from messages import events
from tests.support.browser import type_into


def test_more_chosen_pages_than_fit_can_be_chosen_again(tab, script, book):
    script.reply("Seven.")
    tab.ask(book, "How many inspections did the ferry have?")
    tab.button("Choose pages").click()
    type_into(tab("#editor [name=pages]"), "1-150\n")
    tab(".reply .problem").get_by_role("button", name="Choose pages").click()
    expect(tab("#editor [name=pages]")).to_have_value("1-150")
    script.reply("From one.")
    type_into(tab("#editor [name=pages]"), "87\n")
    expect(tab.reply).to_contain_text("From one.")


def test_each_notices_button_does_what_it_says(tab, script, book, tmp_path):
    def press(button, reply):
        script.reply(reply)
        tab(".remedy", has_text=button).click()
        expect(tab.reply).to_contain_text(reply)
        tab.finished()
        return script.asked[-1][0][-1].media[0].view

    script.reply("Seven.")
    tab.ask(book, "How many inspections did the ferry have?")
    expect(tab(".reply .notice")).to_contain_text(re.compile(r"chose page 87, with \d+ more that are evenly spaced"))
    tab.button("Choose pages").click()
    pages = tab("#editor [name=pages]")
    expect(pages).to_be_focused()
    expect(tab("#editor .places")).to_be_in_viewport()
    expect(tab("#editor .cropper")).to_be_hidden()
    assert "87" in pages.input_value()
    script.reply("From those.")
    type_into(pages, "3-4\n")
    expect(tab.reply).to_contain_text("From those.")
    assert script.asked[-1][0][-1].media[0].view.pages == "3-4"

    tab("#new-chat").click()
    expect(tab("#welcome")).to_be_visible()
    Image.new("L", (1600, 1200), "white").save(tmp_path / "receipt.png")
    script.write(events.Failed("one ran out of memory. Lower the detail, send fewer frames or start a new chat."))
    tab.ask(tmp_path / "receipt.png", "Total?")
    assert press("Lower the detail", "Blurred.").detail == "low"
    assert press("Raise the detail", "Sharp.").detail == "high"
    expect(tab(".remedy")).to_have_count(0)
    script.write(None)
    tab.ask("And?")
    script.reply("This time.")
    tab(".notice").get_by_role("button", name="Try again").click()
    expect(tab.reply).to_contain_text("This time.")
