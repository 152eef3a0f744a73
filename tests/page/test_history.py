"""The history list, editing, comparing, presets, export and import, and Live, in Chromium."""

from playwright.sync_api import expect

from tests.support.browser import type_into
from tests.support.caller import Caller
from tests.support.files import EXAMPLES
from tests.support.waiting import until
from web.cookies import Cookies

CAT = EXAMPLES / "cat.jpg"


def ask(tab, script, *parts, answer="Yes."):
    script.reply(answer)
    return tab.ask(*parts)


def new_chat(tab):
    tab("#new-chat").click()
    expect(tab("#welcome")).to_be_visible()


def test_conversations_are_searched_renamed_pinned_and_deleted_and_keep_their_model(tab, script, address):
    tab.pick_model("two")
    expect(tab("#status strong")).to_have_text("two")
    tab.set("System prompt", "Be brief.")
    ask(tab, script, CAT, "A pet", answer="一只小猫 <b>")
    first = tab.page.url
    new_chat(tab)
    tab.pick_model("one")
    expect(tab("#status strong")).to_have_text("one")
    tab.set("System prompt", "")
    ask(tab, script, "Other")
    expect(tab("#history li")).to_have_text(["Today", "Other", "A pet"])
    expect(tab("#history img")).not_to_have_js_property("naturalWidth", 0)

    type_into(tab("#search"), "小猫")
    expect(tab("#history a")).to_have_text(["A pet一只小猫 <b>"])
    tab("#history a").click()
    expect(tab("#status strong")).to_have_text("two")
    expect(tab("#setting-system textarea")).to_have_value("Be brief.")
    assert tab.page.url == first
    tab.page.go_back()
    expect(tab(".bubble")).to_have_text("Other")
    tab.page.go_forward()
    expect(tab(".bubble")).to_contain_text("A pet")
    tab.page.goto(address)
    expect(tab(".bubble")).to_contain_text("A pet")

    tab.manage("A pet")
    type_into(tab.page.get_by_label("Title"), "<i>Tom</i>")
    tab.button("Rename").click()
    tab.manage("<i>Tom</i>")
    tab.button("Pin").click()
    expect(tab("#history li")).to_have_text(["Pinned", "<i>Tom</i>", "Today", "Other"])
    tab.manage("<i>Tom</i>")
    tab("#manage [data-delete]").click()
    tab("#confirm .solid").click()
    expect(tab("#history li")).to_have_text(["Today", "Other"])
    expect(tab("#welcome")).to_be_visible()


def test_editing_a_message_with_its_files_or_a_reply_makes_a_branch_and_keeps_the_draft(tab, script):
    ask(tab, script, "Is", CAT, "a dog?", answer="No.")
    tab.write("A draft")
    tab(".user").hover()
    tab.button("Edit the message").click()
    expect(tab("#composer .chip")).to_contain_text("cat.jpg")
    tab.button("Remove cat.jpg").click()
    tab.write(EXAMPLES / "coffee.jpg")
    script.reply("Coffee.")
    tab("#send").click()
    expect(tab(".user .siblings")).to_contain_text("2/2")
    assert tab.finished() == "Coffee."
    assert script.asked[-1][0][0].words == "Is coffee.jpg a dog?"
    expect(tab("#composer")).to_have_text("A draft")

    tab.button("Edit the reply").click()
    expect(tab("#composer")).to_have_text("Coffee.")
    tab.write(" With milk.")
    tab("#send").click()
    expect(tab.reply).to_contain_text("Coffee. With milk.")
    expect(tab.reply.locator(".ending")).to_have_text("Edited")
    tab(".user").get_by_label("Previous version").click()
    expect(tab.reply.locator(".body")).to_have_text("No.")


def test_compared_replies_stand_side_by_side_and_either_can_be_continued(tab, script):
    tab.pick_model("one")
    expect(tab("#status strong")).to_have_text("one")
    ask(tab, script, CAT, "What?", answer="From one.")
    tab.button("Compare with another model or other settings").click()
    tab("#compare [name=detail]").select_option("high")
    script.reply("From two.")
    tab.button("Compare").click()
    expect(tab(".reply .body")).to_have_text(["From one.", "From two."])
    tab.finished()
    left, right = (tab(selector).bounding_box() for selector in (".other", ".chosen"))
    assert (left["y"] == right["y"], left["x"] + left["width"] <= right["x"]) == (True, True)
    assert left["width"] + right["width"] > 0.93 * tab("#scroller").bounding_box()["width"] > 900
    expect(tab(".chosen .usage")).to_be_visible()
    expect(tab(".chosen header")).to_contain_text("detail: high")
    for side, received in [(".other", "512×512"), (".chosen", "2048×1536")]:
        tab(side).get_by_text("What the model saw").click()
        expect(tab("#seen")).to_contain_text(f"Received {received}")
        tab.page.keyboard.press("Escape")
    expect(tab("#status strong")).to_have_text("two")
    tab.button("Continue from this").click()
    expect(tab("#status strong")).to_have_text("one")
    ask(tab, script, "Go on.")
    assert script.asked[-1][0][1].text == "From one."
    expect(tab.reply).to_have_attribute("data-model", "one")


def test_presets_fill_the_composer_and_ones_own_keeps_its_schema(tab, script):
    tab("#show-presets").click()
    tab("#presets").get_by_text("Alt text", exact=True).click()
    expect(tab("#composer")).to_contain_text("Write alt text")
    tab.set("JSON schema", '{"type": "object"}')
    tab("#show-presets").click()
    type_into(tab("#presets [name=name]"), "<Mine>")
    tab.button("Save").click()
    expect(tab("#presets b").last).to_have_text("<Mine>")
    tab.page.keyboard.press("Escape")
    tab.set("JSON schema", "")
    type_into(tab("#composer"), "")
    tab.page.reload()
    tab("#show-presets").click()
    tab("#presets").get_by_text("<Mine>").click()
    ask(tab, script, answer="{}")
    assert (script.asked[-1][0][0].text[:14], script.asked[-1][1].json_schema) == (
        "Write alt text",
        '{"type": "object"}',
    )


def test_an_export_opens_by_itself_and_an_archive_imports_elsewhere(visit, script, tmp_path):
    me, other = visit(), visit()
    ask(me, script, CAT, "A pet")
    me.manage("A pet")
    me.download("Web page").save_as(tmp_path / "page.html")
    me.page.keyboard.press("Escape")
    me("#export-all").click()
    me.download("Archive").save_as(tmp_path / "all.zip")
    reader = me.context.new_page()
    reader.goto((tmp_path / "page.html").as_uri())
    expect(reader.locator("img")).to_have_js_property("naturalWidth", 451)

    other("#sidebar input[type=file]").set_input_files(CAT)
    expect(other("#problem")).to_contain_text("not a whole peekchat archive")
    other("#sidebar input[type=file]").set_input_files(tmp_path / "all.zip")
    expect(other("#news")).to_have_text("Imported 1 conversation.")
    expect(other(".bubble img")).not_to_have_js_property("naturalWidth", 0)


def test_the_terminals_link_brings_history_back_after_cookies_are_cleared(tab, script, scripted_server, address):
    ask(tab, script, "Do not lose me")
    tab.context.clear_cookies()
    tab.page.goto(f"{address}?key=wrong")
    expect(tab("#sidebar .none")).to_contain_text("will be listed here")
    tab.page.goto(f"{address}?key={Cookies(scripted_server[1].settings).machine_key}")
    expect(tab(".bubble")).to_have_text("Do not lose me")
    assert "key=" not in tab.page.url


def test_live_takes_a_new_frame_only_when_the_last_is_answered_and_a_moment_can_be_kept(tab, script, scripted_server):
    app, before = scripted_server[1], len(script.asked)
    files = set((app.settings.data_folder / "files").iterdir())
    tab.button("Live").click()
    type_into(tab("#live-question"), "What colour?")
    tab.button("Start the camera").click()
    script.write("Green")
    expect(tab("#moments p")).to_have_text(["Green"])
    tab.page.wait_for_timeout(1200)
    assert (len(script.asked), len(app.runner.turns)) == (before + 1, 1)
    script.write(None, "Still green")
    expect(tab("#moments p")).to_have_text(["Still green", "Green"])
    first, second = (asked[0][0].media[0].attachment for asked in script.asked[before:])
    assert first.sha256 != second.sha256
    assert set((app.settings.data_folder / "files").iterdir()) == files

    tab("#moments li").last.get_by_text("Keep").click()
    expect(tab("#history a")).to_have_text("What colour?")
    tab.button("Chat").click()
    until(lambda: not app.runner.turns)
    expect(tab.reply.locator(".body")).to_have_text("Green")
    ask(tab, script, "Sure?")
    assert script.asked[-1][0][0].media[0].attachment == first


def test_a_typed_title_is_kept_however_the_dialog_is_left(tab, script):
    ask(tab, script, "Start")
    keys, title = tab.page.keyboard, "Start"
    for way in ("Pin", "Publish a link", "Close", "Escape", "Enter"):
        tab.manage(title)
        expect(tab.page.get_by_label("Title")).to_be_focused()
        keys.type(title := f"By {way}")
        if way in ("Escape", "Enter"):
            keys.press(way)
        else:
            tab("#manage").get_by_role("button", name=way, exact=True).click()
        if way == "Publish a link":
            expect(tab("#manage [data-copy]")).to_be_focused()
            link = tab.page.get_by_label("The link").input_value()
            keys.press("Escape")
        expect(tab("#history a")).to_have_text(title)
        expect(tab.page).to_have_title(f"{title} · peekchat")
    tab.page.goto(link)
    expect(tab("h1")).to_have_text("By Publish a link")


def test_the_list_and_its_dialog_work_by_keyboard_and_the_list_keeps_its_length(tab, script):
    me = Caller(tab.page.url.partition("?")[0])
    me.cookies.clear()
    me.cookies.update({cookie["name"]: cookie["value"] for cookie in tab.context.cookies()})
    for number in range(55):
        script.reply("Yes.")
        me.finished(me.say(f"Chat {number}").json()["result"]["conversation"])
    tab.page.reload()
    keys, links = tab.page.keyboard, tab("#history a")
    expect(links).to_have_count(50)

    def press(*names):
        for name in names:
            keys.press(name)

    def open_dialog():
        press("Enter")
        expect(tab.page.get_by_label("Title")).to_be_focused()

    def tab_to(selector):
        for _ in range(12):
            press("Tab")
            if tab(f"{selector}:focus").count():
                return press("Enter")
        raise AssertionError(f"Tab never reached {selector}")

    tab("#search").click()
    press("ArrowDown", "ArrowDown")
    expect(links.nth(1)).to_be_focused()
    press("End")
    expect(links).to_have_count(55)
    press("End", "ArrowUp", "Tab")
    open_dialog()
    keys.type("Renamed\n")
    expect(tab.button("More for Renamed")).to_be_focused()
    expect(links).to_have_count(55)
    open_dialog()
    tab_to("[data-pin]")
    expect(links.first).to_have_text("Renamed")
    expect(tab.button("More for Renamed")).to_be_focused()
    open_dialog()
    tab_to("[data-delete]")
    tab_to("#confirm .solid")
    expect(links).to_have_count(54)
    expect(links.first).to_be_focused()
    press("ArrowDown", "Enter")
    expect(tab(".bubble")).to_have_text("Chat 53")
    press("Home", "ArrowUp")
    expect(tab("#search")).to_be_focused()


def test_the_dialog_says_what_an_export_left_out_or_why_there_is_none(tab, script):
    script.write("Half")
    tab.send(CAT, "A pet")
    expect(tab.reply).to_contain_text("Half")
    tab.page.keyboard.press("Escape")
    tab.finished()
    tab.manage("A pet")
    tab.page.get_by_role("button", name="OpenAI messages").click()
    expect(tab("#manage .problem")).to_contain_text("no finished reply to train on. “A pet”: Reply 1 was stopped.")
    tab.download("Markdown")
    expect(tab("#exported")).to_have_text("Saved A pet.md. “A pet”: The text only names its 1 file.")
    expect(tab("#manage .problem")).to_be_hidden()
