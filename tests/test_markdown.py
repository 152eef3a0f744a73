from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ui.markdown import render


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(str(html))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    "text",
    [
        "<div>x</div> <image>",
        "2*3*4 and a*b*c",
        "2**3 and 4**5",
        "$5 and $6",
        "$5-$10",
        "$ 5 + 2 = $ 7",
        "snake_case_name",
    ],
)
def test_ordinary_text_shows_as_written(text):
    parsed = Parsed(render(text))
    assert (parsed.text.strip(), parsed.tags) == (text, [("p", {})])


@pytest.mark.parametrize("text", ["$x^2$", "$ x^2 $", "$$x^2$$", r"\(x^2\)", "\\[\nx^2\n\\]", "$$\nx^2\n$$"])
def test_maths_is_found_in_each_notation(text):
    assert [attrs["data-tex"] for _, attrs in Parsed(render(text)).tags if "data-tex" in attrs] == ["x^2"]


def test_emphasis_still_works():
    assert [tag for tag, _ in Parsed(render("*a* and **b**, **3** 和**粗**体")).tags] == ["p", "em", *["strong"] * 3]


def test_only_times_inside_the_recording_are_buttons():
    html = render("At 1:23, 0:00:05 and 00:07.5, but not 9:59, 1:10 pm, 16:9 or `0:01`.", 120)
    assert [attrs["data-time"] for tag, attrs in Parsed(html).tags if tag == "button"] == ["83", "5", "7.5"]
    assert "<button" not in render("At 1:23.")


TRICKS = ["![a](http://x/y)", "<img src=x>", "[a](javascript:x)", "```", "$", "$$", '"', "\n", "|", "|-|", "<script>"]


@given(st.lists(st.sampled_from([*TRICKS, " onload=x ", r"\(", r"\)", "](", "0:01", " (label)"])).map("".join))
def test_nothing_that_a_model_writes_can_load_or_run_anything(text):
    for tag, attrs in Parsed(render(text, 5)).tags:
        assert tag not in ("img", "script", "iframe", "video", "style", "link")
        assert not any(name.startswith("on") or name == "src" for name in attrs)
        assert not attrs.get("href", "").startswith("javascript")
