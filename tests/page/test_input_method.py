from playwright.sync_api import expect

from tests.support.files import EXAMPLES


def compose(tab, spelling, word, key="Enter", *, as_safari=False):
    """Types a word through an input method, and confirms it. Safari ends the composition before the key goes down."""
    devtools = tab.context.new_cdp_session(tab.page)
    devtools.send("Input.imeSetComposition", {"text": spelling, "selectionStart": 1, "selectionEnd": 1})
    press = ("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": key, "code": key, "windowsVirtualKeyCode": 229})
    confirm = ("Input.insertText", {"text": word})
    for step in (confirm, press) if as_safari else (press, confirm):
        devtools.send(*step)
    devtools.detach()


def test_the_key_that_confirms_a_word_neither_sends_nor_applies_nor_closes(tab, script):
    tab.write(EXAMPLES / "launch-pad.mp4")
    compose(tab, "nihao", "你好")
    compose(tab, "ねこ", "猫", as_safari=True)
    expect(tab(".chip img")).to_be_visible()
    tab(".chip .open").click()
    tab("#editor [name=start]").click()
    compose(tab, "１", "1")
    compose(tab, "．", ".", as_safari=True)
    compose(tab, "５", "5", "Escape", as_safari=True)
    expect(tab("#editor [name=start]")).to_have_value("1.5")
    expect(tab("#editor .preview")).to_contain_text("0:01")
    tab.button("Apply").click()
    expect(tab("#editor")).to_be_hidden()
    tab("#show-settings").click()
    tab("#field-system").click()
    compose(tab, "duan", "短", "Escape")
    expect(tab("#settings")).to_be_visible()
    assert tab(".message").count() == 0
    script.reply("Hello.")
    tab.ask()
    assert script.asked[-1][0][-1].text == "你好猫"
