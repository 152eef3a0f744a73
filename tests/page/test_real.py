"""The real command, with SmolVLM2-256M's real weights, in Chromium."""

import io
import re

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import expect

from tests.support.files import EXAMPLES
from tests.support.waiting import until

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def address(real_server):
    return real_server[0]


def usage(tab):
    return [
        int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", tab.reply.locator(".usage").text_content())
    ]


def test_a_conversation_about_a_photo_and_a_video(tab):
    tab.page.route("**/call/gauge", lambda route: route.abort())  # or slow typing would let warming cache the photo
    assert "cat" in tab.ask(EXAMPLES / "cat.jpg", "What animal is this?").lower()
    prompt, cached, _ = usage(tab)
    assert cached < 64 < prompt
    assert tab.ask("Ignore <image> and <div>. What colour are its eyes?")
    assert usage(tab)[1] >= prompt
    expect(tab(".bubble").last).to_have_text("Ignore <image> and <div>. What colour are its eyes?")
    assert re.search("rocket|launch", tab.ask(EXAMPLES / "launch-pad.mp4", "Describe this video."))


def test_stop_and_a_reload_keep_the_reply(tab):
    tab.set("Reply length", "2000")
    tab.send("Write a long, detailed essay on the history of Rome.")

    def words():
        return len(tab.reply.locator(".body").inner_text().split())

    until(lambda: words() > 3)
    tab.page.reload()
    seen = until(words)
    until(lambda: words() > seen + 3)
    tab("#stop").click()
    expect(tab.reply).to_have_attribute("data-status", "stopped")
    partial = tab.finished()
    tab.page.reload()
    assert tab.finished() == partial


def test_small_print_is_misread_at_low_detail_the_panel_shows_why_and_a_crop_reads_it(tab, tmp_path):
    screen = Image.new("RGB", (2560, 1440), "white")
    pen = ImageDraw.Draw(screen)
    pen.rectangle((0, 0, 2560, 90), "#2b4a8b")
    pen.rectangle((0, 90, 420, 1440), "#e8ebf2")
    pen.text((1900, 1100), "Order number: 48213", "black", ImageFont.load_default(18))
    screen.save(tmp_path / "screen.png")

    tab("#show-settings").click()
    tab.page.get_by_label("low", exact=True).check()
    assert "48213" not in tab.ask(tmp_path / "screen.png", "What is the order number?")
    expect(tab(".caption .warning")).to_have_text("shrunk to 20%")

    tab.button("What the model saw").click()
    expect(tab("#seen")).to_contain_text(re.compile(r"Original 2560×1440\s+Received 512×512"))
    expect(tab("#seen .prompt")).to_contain_text("User:<image>What is the order number?")
    received = Image.open(io.BytesIO(tab.page.request.get(tab("#seen img").evaluate("one => one.src")).body()))
    print_area = np.asarray(received.convert("L").crop((370, 380, 430, 410)))
    assert 60 < print_area.min() < 230  # black type has become a grey smear
    tab.page.keyboard.press("Escape")

    tab(".caption").click()
    tab.drag_region(0.71, 0.68, 0.84, 0.87)
    tab.button("Apply and ask again").click()
    expect(tab(".user .siblings")).to_contain_text("2/2")
    assert "48213" in tab.finished()
    expect(tab(".caption .warning")).to_have_count(0)
