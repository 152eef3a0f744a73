"""`peekchat transcribe` on documents, with a scripted engine."""

import re
import signal
import subprocess

import pypdfium2
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from tests.support.files import EXAMPLES, INPUTS, MISREAD, SMALL_MODEL, pattern, write_pdf
from tests.support.office import write_pptx, write_xlsx
from tests.support.pdfs import line, write_page
from tests.support.server import PEEKCHAT, heed_ctrl_c
from tests.support.waiting import until

CUT_OFF = {"choices": [{"delta": {}, "finish_reason": "length"}]}
LINES = ["The rent is 1,250.00 a month.", "It is due on the first day.", "Pets are not allowed in the flat."]


def scan(folder, count):
    first, *rest = (pattern((120, 160), seed) for seed in range(count))
    first.save(folder / "scan.tiff", save_all=True, append_images=rest)
    return "scan.tiff"


def page_of(it):
    return int(re.match(r"Page (\d+) of", it.text)[1])


def name_the_page(it):
    it.chunks(f"Words of page {page_of(it)}.", None)


def sections(markdown):
    """Each page's text, by its heading."""
    _, *cut = re.split(r"^## ((?:Page|Slide|Sheet) \d+)\n", markdown, flags=re.M)
    return {heading: text.strip() for heading, text in zip(cut[::2], cut[1::2], strict=True)}


def test_text_pages_keep_their_words_scans_go_to_the_model_and_blank_pages_to_nobody(engine, tmp_path):
    document = pypdfium2.PdfDocument(write_pdf(tmp_path / "text.pdf", [LINES, []]))
    document.import_pages(pypdfium2.PdfDocument(INPUTS / "scanned.pdf"), [0])
    document.import_pages(pypdfium2.PdfDocument(MISREAD / "no-unicode-map.pdf"), [0])
    document.save(tmp_path / "mixed.pdf")
    engine.answer = name_the_page
    assert engine.run("transcribe", "mixed.pdf", "--out", "out.md")[:2] == (0, "")
    assert list(sections((tmp_path / "out.md").read_text()).items()) == [
        ("Page 1", "\n\n".join(LINES)),
        ("Page 2", "*This page is blank.*"),
        ("Page 3", "Words of page 3."),
        ("Page 4", "Words of page 4."),
    ]
    assert list(sections(engine.run("transcribe", "mixed.pdf", "--pages", "4,1")[1])) == ["Page 1", "Page 4"]
    status, out, error = engine.run("transcribe", "mixed.pdf", "--read", "text")
    assert (status, sections(out)["Page 3"]) == (
        1,
        "> **Not transcribed.** It has no usable text layer, so only a model can read it.",
    )
    assert "Pages 3-4: It has no usable text layer" in error


def test_a_document_with_its_text_needs_no_model_and_its_words_are_not_taken_for_markup(peekchat, tmp_path):
    lines = ["## Page 7", "<script>x</script>", "~~~", "---", "> quoted"]
    ruled = "".join(line(text, y=720 - 20 * at) for at, text in enumerate(lines)) + "72 500 m 500 500 l S " * 40
    status, out, _ = peekchat("transcribe", write_page(tmp_path / "a.pdf", ruled), "--model", tmp_path / "none")
    blocks = [token for token in MarkdownIt().parse(out) if token.type == "inline"]
    assert (status, ["".join(child.content for child in block.children) for block in blocks]) == (0, ["Page 1", *lines])


def test_a_scan_with_a_stamp_in_its_text_layer_is_still_read(engine, tmp_path):
    picture = "q 612 0 0 792 0 0 cm BI /W 2 /H 1 /BPC 8 /CS /G /F /AHx ID 00FF> EI Q "
    write_page(tmp_path / "a.pdf", picture + line("Scanned with a phone, on the first of May"))
    engine.answer = lambda it: it.chunks("Scanned with a phone, on the first of May\nDear Ann, come soon.", None)
    _, out, _ = engine.run("transcribe", "a.pdf")
    assert (out.count("Scanned with a phone"), out.count("Dear Ann, come soon.")) == (1, 1)


@pytest.mark.parametrize(
    ("reply", "status", "has", "lacks"),
    [
        (
            [
                "# Lease\n" + " ".join(LINES).replace("The rent", "**THE RENT**"),
                None,
            ],
            0,
            "# Lease",
            "text layer",
        ),
        (
            ["# Lease\nThe rent is 12,500.0 a month. " + " ".join(LINES[1:]), None],
            0,
            f"text layer:*\n\n{LINES[0]}",
            "missed",
        ),
        (["A page about cats.", None], 0, "\n\n".join(LINES), "cats"),
        ([f"{LINES[0]} {LINES[1]} Pets", CUT_OFF], 1, LINES[2], "missed"),
    ],
)
def test_a_model_that_is_made_to_read_a_page_loses_none_of_its_words(engine, tmp_path, reply, status, has, lacks):
    write_pdf(tmp_path / "a.pdf", [LINES])
    engine.answer = lambda it: it.chunks(*reply)
    ended, out, _ = engine.run("transcribe", "a.pdf", "--read", "model")
    assert (ended, has in out, lacks in out) == (status, True, False), out


def test_pages_that_fail_or_are_cut_off_are_marked_and_a_rerun_redoes_only_those(engine, tmp_path):
    def flawed(it):
        if page_of(it) == 2:
            it.answer({"error": {"message": "No such luck"}}, 400)
        elif page_of(it) == 3:
            it.chunks("```python\nhalf of it", CUT_OFF)
        else:
            name_the_page(it)

    command = ("transcribe", scan(tmp_path, 4), "--out", "out.md")
    engine.answer = flawed
    status, _, error = engine.run(*command)
    text = (tmp_path / "out.md").read_text()
    assert (status, MarkdownIt().render(text).count("<h2>Page")) == (1, 4)
    assert re.match(r"> \*\*Not transcribed.*No such luck", sections(text)["Page 2"])
    assert sections(text)["Page 3"].endswith("half of it\n```\n\n> **Incomplete.** The model reached its length limit.")
    assert re.search(r"Page 2: .*No such luck.*\nPage 3: .*length limit. Raise --max-tokens", error)

    engine.answer = name_the_page
    status, _, error = engine.run(*command, "--max-tokens", 9000)
    assert (status, sorted(map(page_of, engine.asked)), "2 of 4 pages already done" in error) == (0, [2, 3], True)
    assert list(sections((tmp_path / "out.md").read_text()).values()) == [f"Words of page {n}." for n in (1, 2, 3, 4)]
    for flags, count in ((), 0), (("--overwrite",), 4), (("--system", "Be exact."), 4), (("--detail", "low"), 4):
        assert (engine.run(*command, *flags)[0], len(engine.asked)) == (0, count)


def test_a_reply_that_loops_is_ended_and_asked_for_once_more(engine, tmp_path):
    def loop(it):
        if page_of(it) == 1 and it.body["temperature"]:
            name_the_page(it)
        else:
            it.chunks("Dear Ann,\n", "Again and again. " * 80)
            it.await_hang_up()

    engine.answer = loop
    status, out, _ = engine.run("transcribe", scan(tmp_path, 2))
    marked = "Dear Ann,\nAgain and again.\n\n> **Incomplete.** The model began to repeat itself."
    assert (status, len(engine.asked), list(sections(out).values())) == (1, 4, ["Words of page 1.", marked])


def test_an_engine_that_fails_every_page_is_given_up_on_and_the_last_result_stays(engine, tmp_path):
    command = ("transcribe", scan(tmp_path, 30), "--out", "out.md", "--remote-concurrency", 1)
    engine.run(*command)
    before = (tmp_path / "out.md").read_text()
    engine.answer = lambda it: it.answer({"error": {"message": "Out of memory"}}, 500)
    status, _, error = engine.run(*command, "--overwrite")
    assert (status, "Out of memory" in error, (tmp_path / "out.md").read_text()) == (2, True, before)
    assert len({page_of(it) for it in engine.asked}) < 10


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_ended_loses_only_the_page_under_way(engine, tmp_path, how):
    command = ("transcribe", scan(tmp_path, 3), "--out", "out.md", "--data-dir", "data")
    engine.answer = lambda it: it.await_hang_up() if page_of(it) == 2 else name_the_page(it)
    line = [*PEEKCHAT, *command, "--remote", engine.url]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as process:
        until(lambda: len(list(tmp_path.glob("data/index/*/answer-*"))) == 2, 120)
        process.send_signal(how)
        error = process.stderr.read()
    assert how == signal.SIGKILL or (process.returncode, "Run this again" in error) == (130, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "scan.tiff"]
    engine.answer = name_the_page
    assert (engine.run(*command)[0], list(map(page_of, engine.asked))) == (0, [2])


def test_a_long_screenshot_is_read_slice_by_slice_without_the_lines_at_the_seams_twice(engine, tmp_path):
    pattern((300, 2800), 0).save(tmp_path / "long.png")
    engine.answer = lambda it: it.chunks("At a seam\nIn\na slice\nAt a seam", None)
    _, out, _ = engine.run("transcribe", "long.png")
    assert [it.pictures for it in engine.asked] == [1, 1, 1]
    assert sections(out) == {"Page 1": "At a seam\nIn\na slice\n" * 3 + "At a seam"}


def test_office_files_keep_all_their_text_and_only_their_pictures_go_to_the_model(engine, tmp_path):
    write_xlsx(tmp_path / "a.xlsx", {"Long": [["Name", "Number"], *([f"row{n}", n] for n in range(9000))]})
    status, out, _ = engine.run("transcribe", "a.xlsx")
    assert (status, list(sections(out)), out.count("| row"), engine.asked) == (0, ["Sheet 1"], 9000, [])
    assert "\n\n| 1 | Name | Number |\n| --- | --- | --- |\n| 2 | row0 | 0 |\n" in out
    write_pptx(tmp_path / "a.pptx", [["Welcome"], ["Our cat", Image.open(EXAMPLES / "cat.jpg")]])
    first, second = sections(engine.run("transcribe", "a.pptx")[1]).items()
    assert (first[0], "Welcome" in first[1], [it.pictures for it in engine.asked]) == ("Slide 1", True, [1])
    assert re.search(r"Our cat.*Read by the model", second[1], re.S)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("transcribe scan.tiff --out a.srt", "must end in .md"),
        ("summarise scan.tiff --chapters --out a.vtt", "must end in .md or .txt"),
        ("transcribe scan.tiff --out nowhere/a.md", "cannot be written: No such file"),
        ("transcribe scan.tiff --out folder.md", "it is a folder"),
        ("transcribe scan.tiff --out mine.md", "holds something other than"),
        ("summarise mine.md --out mine.md --overwrite", "is the file to be read"),
        ("transcribe scan.tiff --pages 9", "has 2 pages"),
        ("transcribe mine.md", "is already text"),
        ("summarise mine.md --pages 1", "has no pages"),
        ("transcribe gone.pdf", "There is no file named gone.pdf"),
    ],
)
def test_a_mistake_is_refused_in_one_line_before_any_work(engine, tmp_path, arguments, cause):
    scan(tmp_path, 2)
    (tmp_path / "folder.md").mkdir()
    (tmp_path / "mine.md").write_text("My own notes.")
    status, out, error = engine.run(*arguments.split())
    assert (status, out, cause in error, error.count("\n"), engine.asked) == (2, "", True, 1, []), error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder.md", "mine.md", "scan.tiff"]
    assert (tmp_path / "mine.md").read_text() == "My own notes."


@pytest.mark.real
def test_a_real_model_reads_a_receipt(peekchat):
    flags = ("--model", SMALL_MODEL, "--device", "cpu", "--detail", "low", "--max-tokens", 40)
    _, out, _ = peekchat("transcribe", EXAMPLES / "receipt.png", *flags)
    assert "corner bakery" in sections(out)["Page 1"].lower()


def test_a_few_pages_do_not_replace_a_whole_transcript_and_the_prompt_s_label_is_not_copied(engine, tmp_path):
    command = ("transcribe", scan(tmp_path, 3), "--out", "out.md")
    engine.answer = lambda it: it.chunks(f"### Page {page_of(it)} of Scan.tiff: Words.", None)
    assert [engine.run(*command, *more)[0] for more in (["--pages", "1"], [], ["--pages", "1"])] == [0, 0, 2]
    assert list(sections((tmp_path / "out.md").read_text()).values()) == ["Words."] * 3


def test_the_instruction_is_left_out_when_a_model_repeats_it(engine, tmp_path):
    engine.answer = lambda it: it.chunks(f"Words.\n\n{it.text.splitlines()[-1]}", None)
    assert sections(engine.run("transcribe", scan(tmp_path, 1))[1]) == {"Page 1": "Words."}
    assert engine.asked[0].text.endswith("to Markdown.")
