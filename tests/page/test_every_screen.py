"""A tour of every screen: axe-core checks each in light and dark, and in Chinese none has any English left."""

import re

import pytest
from playwright.sync_api import expect

from messages import events
from tests.support import hub
from tests.support.browser import Tab, type_into
from tests.support.files import DATA, EXAMPLES
from tests.support.server import free_port
from tests.support.tokens import written
from web import passwords

AXE = (DATA / "axe-core" / "axe.min.js").read_text()
FAULTS = """async (rules) => {
  const only = rules ? { runOnly: rules } : {};
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false, ...only });
  return violations.filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.target} ${node.any[0]?.message ?? ""}`));
}"""
HAS_CHANGED = """(isDark) => (!window.gradio_config || document.body.matches(".dark") === isDark)
  && !document.getAnimations().some((one) => one instanceof CSSTransition)"""
WORDS = """() => [...document.querySelectorAll("body *")]
  .filter((one) => one.checkVisibility() || one.matches("option"))
  .filter((one) => !one.closest("pre, code, [lang=en], #language, .folder, #models .name"))
  .flatMap((one) => [
    ...[...one.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE).map((node) => node.data),
    ...["title", "aria-label", "placeholder", "data-placeholder", "alt"].map((name) => one.getAttribute(name) ?? ""),
  ])"""
NOT_ENGLISH = re.compile(
    flags=re.ASCII,
    pattern=r"\S+\.(?:pdf|jpg|png|mp4|json|webm)|\{.*\}"
    r"|\b(?:peekchat|one|two|token|zip|file|expected|prompt|human/gpt)\b",
)
"""Names, terms and the keys of formats."""
REPLY = [
    "| 甲 | 乙 |\n|---|---|\n| 1 | 2 |\n\n```\n# 注\n```\n\n见第 ",
    ("8", 0.2, {"9": 0.7}),
    ("7", 0.5),
    (" 页", 0.8),
]
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


class Inspector:
    def __init__(self, tab, is_chinese):
        self.tab, self.is_chinese, self.found = tab, is_chinese, []

    def check(self, screen, shown):
        page = self.tab.page
        expect(self.tab(shown).first).to_be_visible()
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE)
        for scheme, rules in (("light", None), ("dark", ["color-contrast", "link-in-text-block"])):
            page.emulate_media(color_scheme=scheme)
            page.wait_for_function(HAS_CHANGED, arg=scheme == "dark")
            self.found += [f"{screen}, {scheme}: {fault}" for fault in page.evaluate(FAULTS, rules)]
        page.emulate_media(color_scheme="light")
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            self.found.append(f"{screen} is wider than the window")
        for text in page.evaluate(WORDS) if self.is_chinese else ():
            if re.search(r"(?<![\w.-])[a-z]{3,}(?![\w.-])|^[A-Z][a-z]+ [a-z]", NOT_ENGLISH.sub("", text), re.ASCII):
                self.found.append(f"{screen}: {text.strip()}")

    def dialog(self, opener, shown):
        self.tab(opener).last.click()
        self.check(shown, shown)
        self.tab.page.keyboard.press("Escape")


@pytest.mark.parametrize("options", [{"locale": "en-GB"}, {"locale": "zh-CN", **PHONE}], ids=["desktop", "Chinese"])
def test_every_screen_is_accessible_and_in_the_browsers_language(
    visit, script, book, options, web, monkeypatch, tmp_path
):
    hub.point_at(web, monkeypatch, tmp_path)
    tab = visit(**options)
    inspector = Inspector(tab, options["locale"] == "zh-CN")
    check, dialog = inspector.check, inspector.dialog
    expect(tab("html")).to_have_attribute("lang", "zh-Hans" if inspector.is_chinese else "en")
    check("welcome", "#welcome")
    tab("#show-settings").click()
    tab("#advanced summary").click()
    check("settings", "#field-prefill")
    tab("#settings [data-drawer]").click()
    dialog("#model-menu", "#models li")
    dialog("#show-presets", "#presets .choices button")
    dialog("#camera", "#capture")

    (tmp_path / "empty.png").touch()
    tab.write(tmp_path / "empty.png", book)
    check("draft", ".chip:not(.failed) .warning")
    tab(".chip.failed .remove").click()
    script.write(events.ReasoningDelta("想"), events.Progress("Looking at book.pdf", 0.5))
    tab.send("第 87 页")
    check("running", ".progress")
    script.write(*written(*REPLY), None)
    tab.finished()
    tab(".figures summary").click()
    check("reply", ".notice .remedy")
    dialog("[data-act=seen]", "#seen .seen-part")
    dialog(".bubble .picture", "#lightbox")
    tab(".remedy").first.click()
    check("editor", "#editor .seen-part")
    dialog("#editor-whole-file", "#whole-file [data-go]")
    tab.page.keyboard.press("Escape")
    tab("[data-act=confidence]").click()
    check("confidence", ".key")
    dialog("[data-act=least-sure]", "#alternatives")
    tab("[data-act=rate]").first.click()
    dialog("[data-act=correct]", "#rate")
    tab("[data-act=compare]").click()
    check("compare", "#compare")
    script.reply("乙")
    tab("#compare .solid").click()
    expect(tab(".chosen footer")).to_be_visible()
    script.write(events.Failed("two ran out of memory. Lower the detail, send fewer frames or start a new chat."))
    tab.send("再")
    check("compared", ".problem .remedy")

    if inspector.is_chinese:
        tab("#show-history").click()
    check("history", "#history li")
    tab("#history li").first.hover()
    tab("#history li button").last.click()
    tab("#manage [data-publish]").click()
    check("manage", "#manage [name=link]")
    link = tab("#manage [name=link]").input_value()
    dialog("#manage [data-delete]", "#confirm")

    tab.page.goto(f"{tab.address}?view=batch")
    (tmp_path / "labels.csv").write_text("file,expected\ncat.jpg,猫\ngone.jpg,狗\n")
    type_into(tab("#batch-prompt"), "什么")
    tab("#batch-files").set_input_files([EXAMPLES / "cat.jpg", tmp_path / "empty.png", tmp_path / "labels.csv"])
    script.reply("猫")
    tab("#batch-run").click()
    check("batch", ".score.right")
    dialog("[data-correct]:visible", "#batch-correct")
    dialog("#batch-compare", "#batch-model")
    tab("[data-view=live]:not(body)").click()
    script.reply("看")
    tab("[data-source=camera]").click()
    check("live", "#moments li")
    tab("#live-stop").click()
    tab.page.goto(link)
    check("shared", "main")
    assert not inspector.found, "\n".join(dict.fromkeys(inspector.found))


def test_the_login_is_translated_and_the_user_can_change_the_language(browser, scripted, tmp_path):
    passwords.add(tmp_path / "users", "ann", "a long password")
    address, _, script = scripted(port=free_port(), auth_file=tmp_path / "users")
    tab = Tab(browser, address, locale="zh-CN")
    inspector = Inspector(tab, is_chinese=True)
    for password in ("a wrong one", "a long password"):
        type_into(tab.page.get_by_label("名称"), "ann")
        type_into(tab.page.get_by_label("密码"), f"{password}\n")
        if "wrong" in password:
            inspector.check("login", "[role=alert]")
    script.reply("好。")
    tab("[data-example]").nth(2).click()
    tab.finished()
    assert script.asked[-1][0][-1].text == "和，哪一张里有饮料？"
    tab.write("草稿")
    tab("#show-settings").click()
    tab("#language").press("Home")
    expect(tab("#new-chat")).to_have_text("New chat")
    expect(tab("#language")).to_be_focused()
    tab.page.keyboard.press("ArrowDown")
    expect(tab("[data-act=confidence]")).to_have_text("Confianza")
    expect(tab("#composer")).to_have_text("草稿")
    expect(tab(".figures summary")).to_contain_text("8,0 tokens/s")
    assert (inspector.found, tab.faults) == ([], [])
    tab.context.close()
