"""The buttons are found by a notice's words, so each is tried on the notice that the product really gives."""

import re

import pytest
from PIL import Image

from messages import events
from tests.support.caller import Caller
from tests.support.files import EXAMPLES, write_pdf


@pytest.fixture
def ask(scripted):
    """Asks about a file, and returns the labels of the buttons that the question and the reply then have."""

    def asked(path, *steps, text="Where is the ferry at 3:25?", context=8192, **view):
        address, _, script = scripted(context=context)
        caller = Caller(address)
        script.write(*steps or ["Yes.", None])
        parts = [{"media": caller.upload(path).json()["id"], "view": view}, {"text": text}]
        opened = caller.finished(caller.call("send", parts=parts)["conversation"])
        script.steps.queue.clear()
        return re.findall(r'class="remedy"[^>]*>([^<]*)', "".join(one["html"] for one in opened["messages"]))

    return asked


def white(folder, size):
    Image.new("L", size, "white").save(folder / "white.png")
    return folder / "white.png"


def test_a_long_file_offers_to_choose_what_the_model_gets(ask, book, film, tmp_path):
    assert ask(book) == ask(book, sampling="even") == ["Choose pages"]
    assert ask(film) == ["Choose frames"]
    assert ask(white(tmp_path, (1000, 40_000))) == ["Choose a region", "Lower the detail"]
    assert ask(write_pdf(tmp_path / "Try again.pdf", ["Short"])) == []


def test_a_higher_detail_is_offered_only_where_it_gives_the_model_more(ask, tmp_path):
    assert ask(white(tmp_path, (1600, 1200)), detail="low") == ["Raise the detail"]
    assert ask(white(tmp_path, (6000, 4000))) == ["Choose a region"]
    assert ask(white(tmp_path, (1600, 1200))) == []


def test_an_empty_or_failed_reply_offers_another_try(ask, tmp_path):
    cat = EXAMPLES / "cat.jpg"
    assert ask(cat, "", None) == ask(cat, events.Failed("The GPU has failed. Try again.")) == ["Try again"]
    assert ask(white(tmp_path, (2000, 2000)), context=1024) == ["Lower the detail", "Try again"]
    assert ask(cat, text="word " * 300, context=1024, detail="low") == ["Try again"]
