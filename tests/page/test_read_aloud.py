from playwright.sync_api import expect

# A test machine has no loudspeaker, and so no voices.
VOICES = """
const voices = [["Cloud", "en-US", false], ["Cloud 中文", "zh-CN", false], ["Rosa", "es-ES", true],
  ["Anne", "en-GB", true], ["Bob", "en-US", true], ["Mei", "zh-CN", true], ["Cloud 日本語", "ja-JP", false]];
window.said = [];
window.SpeechSynthesisUtterance = class { constructor(text) { this.text = text; } };
Object.assign(speechSynthesis, {
  getVoices: () => voices.map(([name, lang, localService]) =>
    ({ name, voiceURI: name, lang, localService, default: !localService })),
  speak: (utterance) => said.push(utterance),
  cancel: () => said.splice(0),
});
"""


def test_a_reply_is_read_in_a_voice_on_the_device_that_speaks_its_language(tab, script):
    def read(reply):
        script.reply(reply)
        tab.ask("Go")
        tab.button("Read aloud").click()

    def said():
        expect(tab.button("Read aloud")).to_have_attribute("aria-pressed", "true")
        return tab.page.evaluate("said.map(one => [one.voice.name, one.text.trim()])")

    read("Hello.")
    expect(tab("#problem")).to_contain_text("no voice that works on your device")
    tab.page.add_init_script(VOICES)
    tab.page.reload()
    expect(tab.reply).to_be_visible()
    read("**Two** things. See:\n\n| a | b |\n|---|---|\n| 1 | 2 |")
    assert said() == [["Bob", "Two things."], ["Bob", "See:"], ["Bob", "a, b"], ["Bob", "1, 2"]]
    tab.button("Read aloud").click()
    assert tab.page.evaluate("said") == []
    tab("#show-settings").click()
    expect(tab("#voice option")).to_have_count(5)
    tab("#voice").press("A")
    read("Cat.")
    assert said() == [["Anne", "Cat."]]
    read("这是猫。")
    assert said() == [["Mei", "这是猫。"]]
    tab.page.evaluate("said.at(-1).onend()")
    expect(tab.button("Read aloud")).to_have_attribute("aria-pressed", "false")
    tab("#voice").press("Home")
    read("これは猫です。")
    expect(tab("#problem")).to_contain_text("No voice on your device speaks this language.")
