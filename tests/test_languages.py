"""The catalogues are whole, no text escapes them, and real messages come out translated."""

import re
from html.parser import HTMLParser

import pytest

from media.limits import Limits
from media.probe import probe
from messages.errors import BadInput
from tests.support.caller import Caller
from tests.support.files import INPUTS, ROOT
from ui.language import speaking, translate_message
from ui.language.catalogue import MESSAGE, catalogue, read_file
from ui.language.choice import COOKIE, LANGUAGES, best_language
from ui.language.literals import messages_in
from ui.language.marked import PLACEHOLDER, fill
from ui.language.sources import gather

TRANSLATED = ["es", "ja", "zh-Hans"]


def entries(messages):
    return {(one.context, one.id): sorted(path for path, _ in one.locations) for one in messages if one.id}


def as_tuple(texts):
    return (texts,) if isinstance(texts, str) else tuple(texts)


@pytest.fixture(scope="module")
def english():
    return entries(gather())


@pytest.mark.parametrize("language", LANGUAGES[1:])
def test_each_language_has_every_text_and_no_other(language, english):
    """After a change of wording, run `make fix`, and translate what is empty or fuzzy."""
    file = read_file(language)
    assert entries(file) == english
    assert [one.id for one in file if one.id and (one.fuzzy or not all(as_tuple(one.string)))] == []
    assert language not in TRANSLATED or "Model-translated" in file.header_comment
    assert set(TRANSLATED) <= set(LANGUAGES)


@pytest.mark.parametrize("language", LANGUAGES[1:])
def test_a_translation_keeps_its_placeholders_markup_and_flags(language):
    def fixed(text):
        return sorted(re.findall(r"\{\w+\}|</?[a-z][^>]*>|--[a-z-]*[a-z]|`[^`]+`", text))

    for one in filter(lambda one: one.id, read_file(language)):
        source = as_tuple(one.id)[-1]
        for text in as_tuple(one.string):
            assert fixed(text) == fixed(source), text
            assert not set('"<') & (set(text) - set(source)), text  # a template puts it into attributes as it is


class Texts(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.found += [value for name, value in attrs if name in ("aria-label", "title", "placeholder", "alt")]

    def handle_data(self, data):
        if self.lasttag not in ("style", "script"):
            self.found.append(data)


def test_no_template_or_script_has_words_that_are_not_marked():
    unmarked = set()
    for path in ROOT.glob("ui/templates/*.html"):
        html = re.sub(r"\{#.*?#\}|\{\{.*?\}\}|\{%.*?%\}", "", path.read_text(), flags=re.DOTALL)
        unmarked |= {text.strip() for text in Texts(html).found if re.search("[A-Za-z]{2}", text) and '="' not in text}
    assert unmarked == {"CSV", "JSON Lines", "ANLS", "1 − CER", "/ Language"}
    for path in ROOT.glob("ui/static/*.js"):
        code = re.sub(r"/\*.*?\*/|(?<![:\\])//[^\n]*", "", path.read_text(), flags=re.DOTALL)
        code = re.sub(r"""\btn?\((?:\s*(?:"[^"]*"|'[^']*'),?)+""", "(", code)
        assert re.findall(r"""(?<!function )\btn?\(|["'`][A-Z][a-z]+ [a-z]+""", code) == [], path.name


def test_a_new_message_is_found_as_a_template_for_each_way_that_it_can_be_worded():
    source = '''
def check(file, count):
    """A docstring is no message."""
    log.warning("Nor is this one.")
    where = f"{file.unit} 1 of {file.name}" if count else "its cover"
    raise BadInput(f"No room for {where}. Use {count:,} fewer, or raise --max-pages.")
'''
    assert set(messages_in(source)) == {
        *(f"No room for {unit} 1 of {{name}}." for unit in ("page", "slide", "sheet")),
        "No room for its cover.",
        "Use {count} fewer, or raise --max-pages.",
        "Use {count} fewer.",
    }


SAMPLES = {"count": "37", "size": "37 MB", "time": "1:23", "amount": "37 zorks", "precision": "bf16"}


@pytest.mark.parametrize("language", TRANSLATED)
def test_no_message_is_taken_for_another(language):
    assert any(one.context == MESSAGE for one in read_file(language))
    for template, translation in catalogue(language).messages.items():
        values = {name: SAMPLES.get(name.rstrip("23"), f"Ω{name}") for name in PLACEHOLDER.findall(template)}
        with speaking(language):
            assert translate_message(fill(template, values)) == fill(translation, values), template


@pytest.mark.parametrize(
    ("language", "message", "expected"),
    [
        (
            "zh-Hans",
            "For this question, the model also gets parts of pages 3-4, 9 of Tale of 2 pages.pdf.",
            "针对这个问题，模型还会得到 Tale of 2 pages.pdf 的以下内容：第 3-4, 9 页的部分内容。",
        ),
        (
            "zh-Hans",
            "Dr. No. 2.mp4 does not fit whole, so the question chose the frame at 3:25, "
            "with 2 more that are evenly spaced.",
            "Dr. No. 2.mp4 无法完整放入，因此根据问题选取了：位于 3:25 的帧，以及均匀间隔的另外 2 处。",
        ),
        ("ja", "Reading: 3 of 1,200 pages · about 2 minutes left", "読み取り中：3 / 1,200 ページ · 残り約 2 分"),
        ("es", "Downloading x: 1.5 GB of 12.0 GB (12%)", "Descargando x: 1,5 GB de 12,0 GB (12%)"),
        ("es", "Kernel panic on device. Try again. {name} <b>", "Kernel panic on device. Reinténtalo. {name} <b>"),
        ("es", "{count} and 1 page is empty (0 bytes).", "{count} and 1 page está vacío (0 bytes)."),
    ],
)
def test_a_message_is_translated_with_its_parts_and_its_names_stay_as_they_are(language, message, expected):
    with speaking(language):
        assert translate_message(message) == expected


def test_the_refusal_of_every_awkward_file_is_translated():
    refusals = []
    for path in INPUTS.iterdir():
        try:
            probe(path, Limits(duration=600), "x")
        except BadInput as error:
            refusals.append(str(error))
    assert len(refusals) > 5
    with speaking("zh-Hans"):
        assert [told for told in map(translate_message, refusals) if re.search(r"[a-z]+ [a-z]+ [a-z]", told)] == []


@pytest.mark.parametrize(
    ("header", "language"),
    [
        ("zh-CN,zh;q=0.9,en;q=0.8", "zh-Hans"),
        ("zh-TW,en;q=0.5", "en"),
        ("fr, es-MX;q=0.7, en;q=0.3", "es"),
        ("en;q=0.2,JA", "ja"),
        ("es;q=0, ja;q=nan, *", "en"),
        ("", "en"),
    ],
)
def test_the_browsers_best_language_on_offer_is_taken(header, language):
    assert best_language(header) == language


def test_the_users_choice_overrules_the_browser_and_programs_always_get_english(scripted):
    caller = Caller(scripted()[0])
    caller.headers["accept-language"] = "ja"
    assert '<html\n\tlang="ja"' in caller.get("").text
    assert caller.attempt("open", conversation="none").json() == {"error": "その会話はありません。"}
    refusal = caller.post("v1/chat/completions", json={"model": "two", "messages": []}).json()["error"]["message"]
    assert refusal.isascii()
    caller.cookies[COOKIE] = "es"
    assert caller.call("presets")[0]["prompt"] == "Describe esto en detalle."
    caller.cookies[COOKIE] = "../../etc"
    assert caller.call("presets")[0]["title"] == "説明する"
