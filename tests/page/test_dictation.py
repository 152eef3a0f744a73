import re

import pytest
from playwright.sync_api import expect

from messages.errors import ModelError
from messages.parts import Speech
from tests.support.browser import Tab, launch
from tests.support.caller import API, Caller
from tests.support.files import noise, speak, write_sound
from turns.transcripts import Transcripts

WHISPER = "openai/whisper-tiny"


@pytest.mark.real
def test_what_is_said_into_the_microphone_is_written_at_the_caret_and_not_kept(playwright, scripted, tmp_path):
    speech = speak(tmp_path / "speech.wav", "What is the weather like today?")
    browser = launch(playwright, f"--use-file-for-fake-audio-capture={speech}%noloop")
    address, app, script = scripted(whisper=WHISPER)
    tab = Tab(browser, address)
    tab.write("Before.After.")
    for _ in "After.":
        tab.page.keyboard.press("ArrowLeft")
    tab.button("Dictate").click()
    expect(tab("#dictation")).to_contain_text("0:04")
    tab.button("Done").click()
    expect(tab("#composer")).to_have_text(re.compile(r"^Before\. What is the weather.* After\.$"), timeout=120_000)
    expect(tab("#composer")).to_be_focused()
    kept = [
        path
        for path in app.settings.data_folder.rglob("*")
        if path.is_file() and path.read_bytes()[:4] == b"\x1aE\xdf\xa3"
    ]
    assert (kept, script.asked, tab.faults) == ([], [], [])
    browser.close()


def test_a_failed_dictation_is_kept_for_another_try_and_escape_drops_one(browser, scripted, monkeypatch):
    outcomes = [ModelError("Whisper ran out of memory."), (Speech(0, "你好。", 1), Speech(1, "再见。", 2)), ()]

    def run_whisper(*_):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    def dictate(key):
        tab.button("Dictate").click()
        expect(tab("#dictation")).to_contain_text("0:01")
        tab("#composer").press(key)

    monkeypatch.setattr(Transcripts, "run_whisper", run_whisper)
    tab = Tab(browser, scripted(whisper=WHISPER)[0])
    dictate("Escape")
    expect(tab("#dictation")).to_be_hidden()
    dictate("Enter")
    expect(tab("#problem")).to_have_text("Whisper ran out of memory.")
    tab.button("Try again").click()
    expect(tab("#composer")).to_have_text("你好。再见。")
    dictate("Enter")
    expect(tab("#news")).to_contain_text("No words were heard.")
    expect(tab(".message")).to_have_count(0)
    assert tab.faults == []
    tab.context.close()


def test_dictation_is_refused_with_the_cause(scripted, tmp_path):
    def refusal(content, **options):
        return Caller(scripted(**options)[0]).post(f"{API}/dictation", content=content).json()["error"]

    assert "Transcription is off" in refusal(b"")
    assert Caller(scripted()[0]).call("open")["dictation_seconds"] == 0
    write_sound(tmp_path / "long.wav", noise(300, 0))
    assert "up to 3 minutes" in refusal((tmp_path / "long.wav").read_bytes(), whisper=WHISPER)
    assert "empty" in refusal(b"", whisper=WHISPER)
