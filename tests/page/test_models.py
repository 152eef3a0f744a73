"""What the page offers depends on the model. These run the real command on tiny checkpoints."""

import pytest
from playwright.sync_api import expect

from tests.support.files import EXAMPLES
from tests.support.server import serving


@pytest.fixture(scope="module")
def address(tmp_path_factory, tiny):
    with serving(tmp_path_factory.mktemp("tiny"), "--model", tiny("ovis2_5"), "--max-tokens", 4) as (address, _):
        yield address


def test_one_conversation_goes_through_models_that_think_draw_hear_and_forget(tab, tiny):
    def switch(family):
        tab.pick_model(tiny(family))
        expect(tab("#status strong")).to_have_text(family)

    def prompt():
        tab.button("What the model saw").click()
        expect(tab("#seen")).to_be_visible()
        text = tab("#seen code").text_content()
        tab.page.keyboard.press("Escape")
        return text

    tab("#show-settings").click()
    tab.page.get_by_label("Think before answering").check()
    expect(tab("#draw")).to_be_hidden()
    tab.ask(EXAMPLES / "cat.jpg", "What?")
    assert prompt() == "<|im_start|>user\n<image>\nWhat?<|im_end|>\n<|im_start|>assistant\n"

    switch("janus")
    expect(tab.page.get_by_label("Think before answering")).to_be_hidden()
    tab("#draw").click()
    tab.ask("A fox")
    expect(tab(".drawing img")).to_have_js_property("naturalWidth", 384)
    tab("#draw").click()
    tab.ask("Like it?")
    assert "<|User|>: <image_placeholder>\nWhat?" in prompt()
    assert prompt().count("<image_placeholder>") == 2

    switch("qwen2_audio")
    tab.ask("And you?")
    expect(tab.reply.locator(".notice").first).to_have_text("qwen2_audio cannot see, so it does not get cat.jpg.")

    switch("blip")
    expect(tab("#model-note")).to_contain_text("keeps no history")
    tab.ask("a photo of")
    assert prompt() == "a photo of"
