"""A question chooses the pages and passages of a long document, turn by turn."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest

from tests.support.client import client, question
from tests.support.files import SMALL_MODEL, data_url, user, write_pdf
from tests.support.long_files import FACTS, book_pages
from tests.support.office import write_pptx, write_xlsx
from tests.support.server import PEEKCHAT
from tests.support.visitor import Visitor
from turns.indexing import texts

FERRY, SILO = "How many inspections did the ferry have?", "Under which number is the silo insured?"


@pytest.fixture
def me(start):
    return Visitor(start())


def last_seen(me):
    return me.app.store.shown(me.branch[-1]).seen[-1]


def prompt(me):
    return me.app.store.shown(me.branch[-1]).prompt


def reasons(seen):
    return {pick.page: pick.why for pick in seen.picks}


def test_a_named_page_comes_alone_and_a_missing_one_is_said(me, script, book):
    reply = me.ask(script, me.upload(book), "What is on page 87, and on page 151?")
    assert (reasons(last_seen(me)), [shot.page for shot in last_seen(me).shots]) == ({87: "named"}, [87])
    assert FACTS[87] in prompt(me)
    assert reply.notices == (
        "book.pdf has 150 pages, so it has no page 151.",
        "book.pdf does not fit whole, so the question chose page 87.",
    )


def test_a_question_that_matches_nothing_is_not_said_to_have_chosen(me, script, book):
    [notice] = me.ask(script, me.upload(book), "多久除垢一次").notices
    assert notice.startswith("book.pdf does not fit whole, and the question points to no part of it.")
    assert set(reasons(last_seen(me)).values()) == {"spread"}


def test_more_named_pages_than_fit_span_the_range_and_are_counted(me, script, book):
    reply = me.ask(script, me.upload(book), "Summarise pages 20 to 120.")
    pages = sorted(reasons(last_seen(me)))
    assert (pages[0], pages[-1]) == (20, 120)
    assert f"Only {len(pages)} of the 101 pages of book.pdf that the question names fit." in reply.notices[0]


def test_a_search_finds_the_page_and_keeps_some_coverage_within_the_budget(me, script, book):
    me.ask(script, me.upload(book), FERRY)
    seen = last_seen(me)
    assert {1: "spread", 87: "words", 150: "spread"}.items() <= reasons(seen).items()
    assert FACTS[87] in prompt(me)
    assert seen.tokens <= 4096


def test_a_summary_spans_the_file(me, script, book):
    me.ask(script, me.upload(book), "Summarise this.")
    found = reasons(last_seen(me))
    assert (set(found.values()), min(found), max(found), len(found) >= 4) == ({"spread"}, 1, 150, True)


@pytest.mark.parametrize(("view", "first"), [({"sampling": "even"}, 1), ({"pages": "5-6"}, 5)])
def test_the_users_own_choice_holds(me, script, book, view, first):
    me.ask(script, me.upload(book, **view), f"What is on page 87? {FERRY}")
    pages = [shot.page for shot in last_seen(me).shots]
    assert (pages, last_seen(me).picks) == (list(range(first, first + len(pages))), ())


def test_a_file_that_fits_is_given_whole(me, script, tmp_path):
    reply = me.ask(script, me.upload(write_pdf(tmp_path / "short.pdf", book_pages(2))), "What is on page 2?")
    assert ([shot.page for shot in last_seen(me).shots], reply.choices) == ([1, 2], None)


def test_a_follow_up_adds_to_its_own_turn_and_leaves_the_prefix(me, script, book, start, monkeypatch):
    me.ask(script, me.upload(book), FERRY)
    first = prompt(me)
    monkeypatch.delattr(texts, "survey")  # the file is read once, even across a restart
    me.app = start()
    reply = me.ask(script, SILO)
    second = prompt(me)
    assert (second.startswith(first), FACTS[140] in first, FACTS[140] in second) == (True, False, True)
    assert reply.notices == ("For this question, the model also gets page 140 of book.pdf.",)
    for said in ("Thanks!", FERRY, "And page 140?"):
        before = prompt(me)
        me.ask(script, said)
        assert prompt(me) == f"{before}Yes.\nUser: {said}\nAssistant: "


def test_an_edited_question_chooses_again_and_a_continued_reply_does_not(me, script, book):
    part = me.upload(book)
    me.ask(script, part, "page 87")
    script.reply("Yes.")
    me.app.chat.edit(me.asking, me.branch[0].id, user(part, "page 9"))
    chosen = me.finished().choices
    assert reasons(last_seen(me)) == {9: "named"}
    script.reply(" More.")
    me.app.chat.retry(me.asking, me.branch[-1].id, carry_on=True)
    assert (me.finished().choices, reasons(last_seen(me))) == (chosen, {9: "named"})


def test_a_page_that_was_cut_from_the_context_comes_back_when_it_is_asked_for(start, script, book):
    me = Visitor(start(context=4000))
    me.ask(script, me.upload(book), "page 87")
    for page in range(10, 15):
        me.ask(script, f"page {page}")
        assert f"Leaf{page}x" in prompt(me)
    assert FACTS[87] not in prompt(me)
    me.ask(script, "page 87")
    assert FACTS[87] in prompt(me)


def test_a_page_is_of_the_file_that_the_question_names(me, script, book, tmp_path):
    me.ask(script, me.upload(book), "page 1")
    me.ask(script, me.upload(write_pdf(tmp_path / "other.pdf", book_pages(120))), "page 2")
    assert me.ask(script, "page 30 of book.pdf").notices[0].endswith("page 30 of book.pdf.")
    assert me.ask(script, "page 31").notices[0].endswith("page 31 of other.pdf.")
    assert me.ask(script, "page 145").notices[0].endswith("page 145 of book.pdf.")


def test_a_long_text_file_gives_passages_by_their_words_and_lines(me, script, tmp_path):
    lines = [f"Entry{number}x: all is as it should be." for number in range(1, 5001)]
    lines[3210] = "如有违反，违约金为五万元。"
    (tmp_path / "log.txt").write_text("\n".join(lines))
    me.ask(script, me.upload(tmp_path / "log.txt"), "合同的违约金是多少？")
    assert (lines[3210] in prompt(me), lines[1233] in prompt(me)) == (True, False)
    me.ask(script, "What does line 1234 say?")
    assert lines[1233] in prompt(me)


def test_slides_and_the_rows_of_a_long_sheet_are_chosen(me, script, tmp_path):
    deck = write_pptx(tmp_path / "deck.pptx", [[f"Topic{number}x", "Some words. " * 30] for number in range(1, 61)])
    assert me.ask(script, me.upload(deck), "Explain slide 44").notices[0].endswith("chose slide 44.")
    rows = [["Name", "Price"], *([f"item{number}x", number * 7] for number in range(3000))]
    me.asking = replace(me.asking, conversation=None)
    me.ask(script, me.upload(write_xlsx(tmp_path / "stock.xlsx", {"Stock": rows})), "What does item2500x cost?")
    assert ("item2500x | 17500" in prompt(me), "Name | Price" in prompt(me)) == (True, True)


def test_the_gauge_counts_what_the_question_will_choose(me, script, book):
    draft = user(me.upload(book), FERRY)
    me.app.catalogue.open("one")
    gauge = me.app.previews.gauge(me.asking, draft)
    assert gauge.used == me.ask(script, *draft.parts).usage.prompt_tokens


def test_an_api_client_that_resends_its_history_gets_the_same_prefix(scripted, book):
    address, _, script = scripted()
    history = [question({"type": "file", "file": {"file_data": data_url(book), "filename": "book.pdf"}}, FERRY)]
    given = []
    for _ in range(2):
        script.reply("Yes.")
        client(address).chat.completions.create(model="org/one", messages=history)
        given.append(script.asked[-1][0])
        history += [{"role": "assistant", "content": "Yes."}, question(SILO)]
    first, second = given
    assert (87 in reasons(first[0].media[0]), second[0]) == (True, first[0])
    assert reasons(second[2].media[0]) == {140: "words"}


def test_an_engine_gets_the_chosen_page_and_torch_is_not_imported(web, book, scan, tmp_path, monkeypatch):
    monkeypatch.delenv("PEEKCHAT_ENCODER")
    web.routes["/v1/models"] = lambda it: it.answer({"data": [{"id": "one"}]})
    web.routes["/v1/chat/completions"] = lambda it: it.chunks("Yes.", None)
    run = partial(subprocess.run, capture_output=True, text=True, check=True)
    for command in (["ask", book, scan, FERRY], ["batch", book, "--prompt", FERRY, "--out", tmp_path / "a.csv"]):
        done = run([sys.executable, "-X", "importtime", PEEKCHAT[1], *command, "--remote", web.url])
        assert FACTS[87] in json.dumps(web.requests[-1].body)
        assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert ("not matched against the pictures of scan.pdf. --encoder" in done.stderr) == (scan in command)


@pytest.mark.real
def test_a_real_model_answers_from_the_page_and_reuses_the_prefix(real_server, peekchat, book):
    history = [question({"type": "file", "file": {"file_data": data_url(book)}}, "What is on page 140?")]
    ask = partial(client(real_server[0]).chat.completions.create, model=SMALL_MODEL, temperature=0)
    first = ask(messages=history)
    history += [first.choices[0].message, question("How many times was the ferry inspected?")]
    second = ask(messages=history)
    assert "412" in second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens - 2
    _, out, _ = peekchat("ask", book, SILO, "--dry-run", "--json", "--model", SMALL_MODEL)
    assert (140, "words") in [(pick["page"], pick["why"]) for pick in json.loads(out)["seen"][0]["picks"]]


def test_a_page_is_found_from_the_last_one_or_from_another(me, script, book):
    me.ask(script, me.upload(book), FERRY)
    asked = {"And the next page?": 88, "and 60?": 60, "The previous page?": 59, "the second to last page": 149}
    for said, page in (asked | {"What is on the page after page 50?": 51}).items():
        assert me.ask(script, said).notices[0].endswith(f"gets page {page} of book.pdf.")


def test_each_page_goes_with_the_file_that_is_named_after_it(me, script, book, tmp_path):
    other = write_pdf(tmp_path / "p 7.pdf", book_pages(40))
    reply = me.ask(script, me.upload(book), me.upload(other), "Compare page 3 of p 7.pdf with page 90 of book.pdf")
    assert [seen.pages for seen in me.app.store.shown(me.branch[-1]).seen] == [(90,), (3,)]
    assert not any("has no" in notice for notice in reply.notices)


@pytest.mark.parametrize("footer", ["{}", "- {} -", "Page {} of 96", "The Harbour Book {}"])
def test_the_number_that_a_page_prints_brings_it_too(me, script, tmp_path, footer):
    labels = ["i", "ii", "iii", "iv", *(footer.format(number) for number in range(1, 97))]
    pages = [[*lines, label] for lines, label in zip(book_pages(100), labels, strict=True)]
    me.ask(script, me.upload(write_pdf(tmp_path / "shifted.pdf", pages)), "What is on page 50, and on page iii?")
    assert last_seen(me).pages == (3, 50, 54)


@pytest.mark.parametrize(
    ("said", "row"), [("What is in cell B2500?", 2500), ("What is in the last row?", 3000), ("The pay of P1234?", 1234)]
)
def test_a_row_is_found_by_its_cell_its_place_or_its_code(me, script, tmp_path, said, row):
    rows = [[f"P{number}", number * 7] for number in range(1, 3001)]
    me.ask(script, me.upload(write_xlsx(tmp_path / "pay.xlsx", {"Pay": rows})), said)
    assert f"P{row} | {row * 7}" in prompt(me)


def test_a_range_past_the_end_and_a_search_of_a_scan_are_remarked_on(me, script, book, scan):
    assert "so it has no page 160." in me.ask(script, me.upload(book), "pages 149-160").notices[0]
    me.asking = replace(me.asking, conversation=None)
    assert "scan.pdf is scanned, so its words cannot be searched." in me.ask(script, me.upload(scan), FERRY).notices[0]
