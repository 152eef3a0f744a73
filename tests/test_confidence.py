import re
from html import unescape

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from messages.probabilities import WrittenToken
from ui import confidence, markdown

SPAN = re.compile(r'<span class="token doubt-(\d)" data-token="(\d+)">([^<]*)</span>')


def by_character(text, doubtful=()):
    return tuple(WrittenToken(at, at + 1, 0.2 if at in doubtful else 1.0) for at in range(len(text)))


def shown(html):
    return "".join(unescape(re.sub(r"<[^>]*>", "", re.sub(r'<div class="bar">.*?</div>', "", html))).split())


@pytest.mark.parametrize(
    "text",
    [
        "1. ‸1 apple",
        "1. 1 apple\n2. ‸2 pears",
        "> 7 or **‸7**",
        "## 2 and ‸2 ##",
        "| 5 | 5 |\n|---|---|\n| 5 | ‸5 |",
        "| a \\| 5 | b |\n|---|---|\n| 5<br>‸5 | 5 |",
        "```json\n‸json\n```",
        "- item\n\n  ```\n  item ‸item\n  ```",
        "    x = 1\n    ‸x = 2",
        '[see](http://host/12 "12") ‸12',
        "[see][12] ‸12\n\n[12]: http://host/",
        "&amp; ‸amp",
        "\\* ‸\\",
        "`3` and $‸3$",
        "$$\nx + ‸x\n$$",
        "a\r\n\r\na\r\n‸a",
        "合计合计：‸合",
    ],
)
def test_the_mark_is_on_the_doubtful_character_and_not_on_one_like_it(text):
    at, text = text.index("‸"), text.replace("‸", "")
    spans = SPAN.findall(confidence.render(text, by_character(text, {at})))
    assert [(int(index), unescape(word)) for level, index, word in spans if level != "0"] == [(at, text[at])]


def test_a_token_is_marked_by_its_probability_and_given_text_is_left_plain():
    text = "Total: 12 or <b>"
    tokens = (WrittenToken(6, 8, 0.9), WrittenToken(8, 9, 0.89), WrittenToken(9, 14, 0.59), WrittenToken(14, 16, 0.29))
    expected = [("0", "0", "1"), ("1", "1", "2"), ("2", "2", "or"), ("2", "2", "&lt;"), ("3", "3", "b&gt;")]
    for render in (confidence.render, confidence.render_verbatim):
        assert SPAN.findall(render(text, tokens)) == expected
        assert "Total: <span" in render(text, tokens)


PIECES = [*"ab1 *_`|>#$[]()\\&<\n\r\t\0", "\n\n", "```", "- ", "1. ", "&lt;", "|---|\n", "](x)", "$$", "    ", "<br>"]


@seed(1)
@settings(max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_reply_reads_the_same_when_marked_and_its_tokens_stay_in_order(text):
    html = confidence.render(text, by_character(text))
    assert shown(html) == shown(markdown.render(text))
    indexes = [int(index) for _, index, _ in SPAN.findall(html)]
    assert indexes == sorted(set(indexes))
