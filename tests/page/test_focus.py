"""The focus is always somewhere useful, and a press lands on what it was meant for."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import type_into
from tests.support.files import EXAMPLES

CAT = EXAMPLES / "cat.jpg"


def test_typing_goes_on_after_a_chip_whose_dialog_has_closed(tab, script):
    tab.write("Is ", CAT, " sharp?")
    expect(tab("#gauge")).to_be_visible()
    for close, words in ((tab.button("Apply").click, "ally"), (lambda: tab.page.keyboard.press("Escape"), " re")):
        tab(".chip .open").click()
        expect(tab(".preview .seen-part")).to_be_visible()
        close()
        expect(tab("#composer")).to_be_focused()
        tab.page.keyboard.type(words)
    script.reply("Yes.")
    tab.ask()
    assert script.asked[-1][0][-1].text == "Is  really sharp?"


@pytest.mark.parametrize(
    "presses",
    [
        ["Continue"],
        ["Try again"],
        ["cat.jpg", "Apply and ask again"],
        ["Compare with another model or other settings", "Compare"],
    ],
)
def test_after_asking_again_the_composer_has_the_focus_and_escape_stops(tab, script, presses):
    def stop_with_escape():
        expect(tab.reply).to_have_attribute("data-status", "running")
        script.write("Words")
        expect(tab.reply).to_contain_text("Words")
        expect(tab("#composer")).to_be_focused()
        tab.page.keyboard.press("Escape")
        expect(tab.reply).to_have_attribute("data-status", "stopped")
        assert script.closed.wait(30)

    tab.send(CAT, "What?")
    stop_with_escape()
    for name in presses:
        tab.button(name).press("Enter")
    stop_with_escape()


def test_escape_stops_from_anywhere_but_first_closes_the_settings(tab, script):
    script.write("Words")
    tab.send("Go")
    tab("#show-settings").click()
    tab.page.keyboard.press("Escape")
    expect(tab("#settings")).to_be_hidden()
    script.write(" and more")
    expect(tab.reply).to_contain_text("Words and more")
    tab.page.keyboard.press("Escape")
    expect(tab.reply).to_have_attribute("data-status", "stopped")


def test_stepping_keeps_the_focus_and_each_question_s_reply_and_stores_nothing(tab, script):
    def answered(text):
        expect(tab(".reply[data-status=stop] .body")).to_have_text([text])

    script.write("One", None, "Two", None, "Three", None)
    tab.ask("First")
    tab.button("Try again").click()
    answered("Two")
    tab(".user").hover()
    tab.button("Edit the message").click()
    expect(tab("#editing")).to_be_visible()
    type_into(tab("#composer"), "Second\n")
    answered("Three")
    tab(".user").get_by_label("Previous version").press("Enter")
    answered("Two")
    tab(".reply").get_by_label("Previous version").press("Enter")
    answered("One")
    expect(tab(".reply").get_by_label("Next version")).to_be_focused()
    tab(".user").get_by_label("Next version").press("Enter")
    answered("Three")
    expect(tab("#aside")).to_be_hidden()
    tab.page.keyboard.press("Enter")
    answered("One")
    tab.page.reload()
    answered("One")
    tab("#history a").click()
    answered("Three")
    tab(".user").get_by_label("Previous version").click()
    tab.button("Keep this one").press("Enter")
    expect(tab("#aside")).to_be_hidden()
    expect(tab("#composer")).to_be_focused()
    expect(tab.beside()(".body")).to_have_text(["One"])


def test_a_double_click_on_send_does_not_stop_and_one_on_stop_does_not_send(tab, script):
    def second_click():
        tab.page.mouse.down(click_count=2)
        tab.page.mouse.up(click_count=2)

    tab.write("Go")
    tab("#send").click()
    expect(tab("#stop")).to_be_visible()
    second_click()
    script.write("Still going")
    expect(tab(".reply[data-status=running]")).to_contain_text("Still going")
    tab.page.keyboard.type("Next")
    tab("#stop").click()
    expect(tab("#send")).to_be_visible()
    second_click()
    tab.page.keyboard.type(" one")
    expect(tab("#composer")).to_have_text("Next one")


def test_every_control_on_a_phone_is_44_pixels_or_more(visit, script):
    tab = visit(viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True)

    def too_small():
        assert tab("#main").evaluate("main => main.scrollWidth <= main.clientWidth")
        return tab(":is(button, select, input):visible").evaluate_all("""all => all
            .filter((one) => Math.min(one.offsetWidth, one.offsetHeight) < 44)
            .map((one) => one.outerHTML.slice(0, 90))""")

    script.write("One", None, "```\ntwo\n```", None)
    tab.ask(CAT, "What?")
    tab.button("Try again").tap()
    expect(tab(".siblings")).to_be_visible()
    tab.write(CAT)
    expect(tab("#gauge")).to_be_visible()
    assert tab("#draft").evaluate("draft => draft.scrollWidth <= draft.clientWidth")
    assert too_small() == []
    for selector in ("[data-view=batch]", "[data-view=live]", "[data-view=chat]", ".caption"):
        tab(f"#shell {selector}").tap()
        assert too_small() == []


def test_numbers_are_taken_as_people_write_them_and_refused_in_plain_words(tab, script):
    tab.set("Temperature", "warm")
    tab.write("Hi\n")
    expect(tab("#problem")).to_have_text(
        "The setting for temperature cannot be 'warm': it should be a number, such as 0.7."
    )
    tab.set("Temperature", "1,2")
    tab.set("Reply length", "2,000")
    script.reply("Yes.")
    tab.ask()
    assert (script.asked[-1][1].temperature, script.asked[-1][1].max_tokens) == (1.2, 2000)

    tab("#advanced summary").press("Enter")
    expect(tab("#setting-temperature")).to_be_hidden()
    expect(tab("#advanced .count")).to_have_text("2 changed")
    tab.page.keyboard.press("Enter")
    tab.button("Reset these to their defaults").click()
    expect(tab("#advanced .count")).to_be_hidden()
    script.reply("Yes.")
    tab.ask("Again")
    assert (script.asked[-1][1].temperature, script.asked[-1][1].max_tokens) == (None, None)


def test_the_focus_outlasts_a_choice_of_model_and_a_reload_and_back_returns_to_its_view(tab, script):
    script.reply("Yes.")
    tab.ask("First")
    tab.pick_model("two")
    expect(tab("#model-menu")).to_be_focused()
    tab("#new-chat").click()
    expect(tab("#welcome")).to_be_visible()
    tab.button("Batch").click()
    tab.page.reload()
    expect(tab("#batch-prompt")).to_be_focused()
    tab.page.go_back()
    expect(tab(".bubble")).to_be_visible()
