import pytest
from playwright.sync_api import expect

from tests.support.tokens import written

RECEIPT = ["The", (" **total", 0.8, {" sum": 0.15}), "**", " is", " ", "1", ("2", 0.25, {"7": 0.7, "\n": 0.01}), "."]


@pytest.mark.parametrize("width", [1280, 390])
def test_a_doubtful_digit_is_marked_and_the_reply_goes_on_from_its_alternative(visit, script, width):
    tab = visit(viewport={"width": width, "height": 800})
    script.write(*written(*RECEIPT), None)
    tab.ask("Total?")
    tab.button("Confidence").click()
    doubtful = tab(".token:not(.doubt-0)")
    expect(doubtful).to_have_text(["total", "2"])
    expect(tab(".body")).to_be_hidden()
    lines = tab(".key [class^=doubt]").evaluate_all("all => all.map(one => getComputedStyle(one).textDecoration)")
    assert len(set(lines)) == 3

    tab.button("Check the least sure word").click()
    expect(tab("#alternatives li b")).to_have_text(["2", "7", "↵"])
    expect(tab("#alternatives li").nth(1)).to_contain_text("is 1770%")
    expect(tab("#alternatives")).to_be_in_viewport(ratio=1)
    tab.button("Previous doubtful word").click()
    expect(tab("#alternatives li b")).to_have_text(["**total", "sum"])
    tab.page.keyboard.press("Escape")
    expect(tab.button("total, 80% sure")).to_be_focused()
    tab.page.keyboard.press("ArrowRight")
    tab.page.keyboard.press("Enter")
    script.write(*written((".", 0.5, {",": 0.4})), None)
    tab("#alternatives li button").first.click()

    expect(tab(".confidence .markdown")).to_have_text("The total is 17.")
    assert script.asked[-1][1].prefill == "The **total** is 17"
    expect(doubtful).to_have_text(["total", "7", "."])
    expect(tab(".siblings")).to_contain_text("2/2")


def test_the_switch_outlasts_a_rating_and_a_reload_and_a_reply_without_probabilities_says_so(tab, script):
    script.write(*written(*RECEIPT), None)
    tab.ask("Total?")
    tab.button("Confidence").click()
    tab(".token", has_text="The").click()
    expect(tab("#alternatives")).to_contain_text("No other word was likely here.")
    tab.page.mouse.click(1200, 700)
    tab.button("Good reply").click()
    expect(tab(".rating")).to_be_visible()
    expect(tab(".token.doubt-3")).to_be_visible()
    tab.page.reload()
    expect(tab(".token.doubt-3")).to_be_visible()
    script.reply("Plain.")
    tab.ask("More")
    expect(tab.reply.locator(".key")).to_contain_text("came without probabilities")
    tab.button("Confidence").click()
    expect(tab.reply.locator(".body")).to_be_visible()
    expect(tab.button("Confidence")).to_have_attribute("aria-pressed", "false")
    expect(tab(".token.doubt-3")).to_be_visible()
