"""A model gets of a PDF what a viewer would show."""

import json
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from backends.planning.budget import Budget
from backends.planning.planner import Planner
from media import pdf, stills
from tests.support.files import MISREAD, media, user
from tests.support.pdfs import line, print_html, write_glyphs, write_page
from tests.support.scripted import Tiling

NUMBERED_GLYPHS = (
    "<< /Type /Font /Subtype /Type0 /BaseFont /Any /Encoding /Identity-H /DescendantFonts [<< /Type /Font "
    "/Subtype /CIDFontType2 /BaseFont /Any /CIDSystemInfo << /Registry (Adobe) /Ordering (Identity) >> >>] >>"
)


def text_of(path):
    return pdf.page_text(media(path).attachment, 1)


def seen_of(path, budget=4096, **view):
    [seen] = Planner(Tiling("model", 32768), Budget(budget, budget)).seen(user(media(path, **view)))
    return seen


def widget(entries, y, x=200, width=200):
    return f"/Subtype /Widget /F 4 /Rect [{x} {y - 4} {x + width} {y + 12}] {entries}"


def tick_box(name, state, y, x):
    appearances = "/AP << /N << /Yes 4 0 R /Off 4 0 R >> >>"
    return widget(f"/FT /Btn /T ({name}) /V /{state} /AS /{state} {appearances}", y, x, 12)


def test_arabic_is_in_reading_order():
    assert text_of(MISREAD / "arabic.pdf") == "موعد الاجتماع يوم الخميس في المكتب الكبير\nالسعر 250 دينار لا غير"


def test_right_to_left_lines_keep_their_numbers_brackets_vowels_and_latin_words(tmp_path):
    lines = [
        ("rtl", 'שלום עולם, המחיר 1,284.50 ש"ח (כולל מע"מ).'),
        ("rtl", "גרסה Python 3.11 יצאה בשנת 2022 עם 25% שיפור"),
        ("ltr", "The words שלום עולם mean hello (really)."),
        ("rtl", "السلام عليكم، لا مشكلة (١٢٣) في 12/05/2024 بنسبة 40%"),
        ("rtl", "این یک متن فارسی است"),
        ("rtl", "مَرْحَبًا שָׁלוֹם"),
    ]
    path = print_html(tmp_path / "a.pdf", "".join(f"<p dir={way}>{text}</p>" for way, text in lines))
    assert text_of(path).splitlines() == [text for _, text in lines]


@pytest.mark.parametrize(
    "placing",
    [{}, {"matrix": "0 1 -1 0 300 100", "page": "/MediaBox [0 0 612 792] /Rotate 90"}],
    ids=["level", "turned"],
)
@pytest.mark.parametrize(
    ("drawn", "read"),
    [
        (list("(בוט) 12 םולש"), "שלום 12 (טוב)"),
        (["م", "لا", "س", "ل", "ا"], "السلام"),
        (list("\ufee1\ufefc\ufeb4\ufedf\ufe8d"), "السلام"),
    ],
    ids=["hebrew", "ligature", "presentation forms"],
)
def test_glyphs_that_are_drawn_from_the_left_are_read_from_the_right(drawn, read, placing, tmp_path):
    assert text_of(write_glyphs(tmp_path / "a.pdf", drawn, **placing)) == read


def test_a_garbled_text_layer_is_left_out_with_a_notice_and_the_picture_keeps_its_detail():
    seen = seen_of(MISREAD / "no-unicode-map.pdf")
    assert (seen.text, seen.warnings) == ("", ("no usable text",))
    assert seen.notices == ("The text layer of 1 page of no-unicode-map.pdf is garbled, so it is left out.",)
    assert seen.shots[0].scale >= 1


@pytest.mark.parametrize("first", [0xE000, 0x03])
def test_a_text_layer_of_private_or_control_characters_is_left_out(first, tmp_path):
    path = write_glyphs(tmp_path / "a.pdf", [chr(first + index) for index in range(6)])
    assert (text_of(path), seen_of(path).warnings) == ("", ("no usable text",))


def test_a_garbled_heading_is_marked_and_the_rest_is_kept(tmp_path):
    content = "BT /F2 12 Tf 72 740 Td <002C00510059005200520052> Tj ET " + line("The total due is 42 pounds, by May.")
    words = pdf.words(media(write_page(tmp_path / "a.pdf", content, font=NUMBERED_GLYPHS)).attachment, 1)
    assert (words.text, words.is_complete) == ("\ufffd\nThe total due is 42 pounds, by May.", False)


def test_characters_past_the_basic_plane_are_whole(tmp_path):
    assert text_of(write_glyphs(tmp_path / "a.pdf", list("x𝑦🎉"))) == "x𝑦🎉"


def test_a_word_that_is_broken_at_the_end_of_a_line_is_joined(tmp_path):
    assert text_of(write_page(tmp_path / "a.pdf", line("An exam-") + line("ple here", y=706))) == "An example here"


def test_a_filled_form_has_its_values_beside_their_labels():
    assert text_of(MISREAD / "filled-form.pdf").endswith("Name: Ada Example\nAmount claimed: 1,284.50\nUrgent: [x]")


def test_choices_and_ticks_are_read_and_what_is_hidden_is_not(tmp_path):
    labels = (
        line("Country:") + line("Days:", y=690) + line("Yes", 220, 660) + line("No", 320, 660) + line("PIN:", y=630)
    )
    fields = [
        widget("/FT /Ch /Ff 131072 /T (f1) /V (NO) /Opt [[(SE) (Sweden)] [(NO) (Norway)]]", 720),
        widget("/FT /Ch /Ff 2097152 /T (f2) /V [(Mon) (Fri)] /Opt [(Mon) (Wed) (Fri)]", 690),
        tick_box("f3", "Off", 660, 200),
        tick_box("f4", "Yes", 660, 300),
        widget("/FT /Tx /Ff 8192 /T (f5) /V (1234)", 630),
        widget("/FT /Tx /T (f6) /V (unseen)", 600).replace("/F 4", "/F 2"),
        widget("/FT /Tx /T (f7) /TU (Remarks) /V <FEFF005A006F00EB>", 500),
    ]
    path = write_page(tmp_path / "a.pdf", labels, annotations=fields, is_form=True)
    assert text_of(path) == "Country: Norway\nDays: Mon, Fri\n[ ] Yes [x] No\nPIN:\n\nRemarks: Zoë"


def test_fields_that_have_lost_their_form_are_read(tmp_path):
    fields = [widget("/FT /Tx /T (f1) /V (Ada)", 720), tick_box("f2", "Yes", 690, 200)]
    path = write_page(tmp_path / "a.pdf", line("Name:") + line("Urgent:", y=690), annotations=fields)
    assert text_of(path) == "Name: Ada\nUrgent: [x]"


def test_a_sticky_note_is_in_the_text():
    assert "Wrong: we agreed on 750." in seen_of(MISREAD / "sticky-note.pdf").text


def test_comments_come_with_their_authors_and_the_words_that_they_mark(tmp_path):
    over = "/Rect [{0} 716 {1} 731] /QuadPoints [{0} 731 {1} 731 {0} 716 {1} 716]".format
    comments = [
        f"/Subtype /Highlight {over(95, 117)} /T (Bo) /Contents (Too high)",
        f"/Subtype /StrikeOut {over(118, 160)}",
        f"/Subtype /Highlight {over(72, 93)}",
        "/Subtype /FreeText /Rect [72 600 300 630] /DA (/Helv 12 Tf) /Contents (Sign here)",
        "/Subtype /Text /Rect [72 500 90 520] /RC (<body><p>Q &amp; A</p></body>)",
        "/Subtype /Text /Rect [72 400 90 420] /F 2 /Contents (Hidden)",
        "/Subtype /Link /Rect [72 300 90 320] /Contents (A link)",
    ]
    assert text_of(write_page(tmp_path / "a.pdf", line("Pay 900 today"), annotations=comments)).splitlines() == [
        "Pay 900 today",
        "",
        '[Comment by Bo on "900": Too high]',
        '[Comment striking out "today"]',
        "[Comment: Sign here]",
        "[Comment: Q & A]",
    ]


def test_a_comment_on_a_scan_does_not_pass_for_its_text_layer(tmp_path):
    path = write_page(tmp_path / "a.pdf", "", annotations=["/Subtype /Text /Rect [72 500 90 520] /Contents (Paid)"])
    words = pdf.words(media(path).attachment, 1)
    assert (words.text, words.is_complete) == ("[Comment: Paid]", False)


def test_text_that_is_cropped_away_is_left_out():
    assert text_of(MISREAD / "cropped-page.pdf") == "Shown: table 2, total 41."


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize(
    "boxes",
    [
        "/MediaBox [0 0 612 792] /CropBox [300 300 612 500]",
        "/MediaBox [300 300 612 500]",
        "/MediaBox [-50 -50 612 500] /CropBox [900 900 300 300]",
    ],
)
def test_only_what_is_inside_an_offset_or_turned_crop_box_is_read(boxes, rotation, tmp_path):
    content = line("Above", 320, 700) + line("Left", 72, 400) + line("Shown", 320, 400) + line("Below", 320, 100)
    note = "/Subtype /Text /Rect [72 700 90 720] /Contents (Outside)"
    assert (
        text_of(write_page(tmp_path / "a.pdf", content, page=f"{boxes} /Rotate {rotation}", annotations=[note]))
        == "Shown"
    )


def test_a_tall_page_is_saved_as_legible_slices(peekchat, tmp_path):
    _, printed, _ = peekchat("inspect", MISREAD / "long-page.pdf", "--json", "--save", tmp_path)
    slices = [Image.open(part["path"]) for part in json.loads(printed)["parts"]]
    assert ({one.width for one in slices}, len(slices)) == ({711}, 17)
    assert all((np.asarray(one.convert("L")) < 100).any() for one in slices)


@pytest.mark.parametrize(("page", "width"), [("[0 0 1440 9000]", 1536), ("[0 0 5000 300] /Rotate 90", 547)])
def test_a_tall_pages_slices_overlap_and_cover_it(page, width, tmp_path):
    part = media(write_page(tmp_path / "a.pdf", "", page=f"/MediaBox {page}"))
    slices = stills.of_page_in_slices(part, 1, stills.SizeLimits(10**7))
    assert {(one.size[0], one.page) for one in slices} == {(width, 1)}
    assert (slices[0].region[1], slices[-1].region[3]) == (0, 1)
    assert all(above.region[3] > below.region[1] for above, below in pairwise(slices))


def test_a_tall_page_keeps_its_text_and_names_the_slices_that_do_not_fit(tmp_path):
    path = write_page(tmp_path / "roll.pdf", line("Total 42", 20, 20), page="/MediaBox [0 0 390 8800]")
    seen = seen_of(path, 1000)
    assert (len(seen.shots), seen.text) == (2, "Total 42")
    assert seen.notices == ("Only the top 2 of 17 slices of page 1 of roll.pdf fit. Choose a region or less detail.",)
    assert (len(seen_of(path, 1000, pages="1").shots), seen_of(path, 1000, pages="1").notices) == (17, ())


def test_text_in_a_layer_that_is_off_is_left_out(tmp_path):
    content = line("Total") + "".join(
        f"/OC /{name} BDC {mode} Tr {line(text, y=y)} EMC "
        for name, mode, text, y in [("old", 0, "900 EUR", 690), ("new", 0, "500 EUR", 660), ("scan", 3, "Paid", 630)]
    )
    path = write_page(tmp_path / "layers.pdf", content, layers={"old": False, "new": True, "scan": True})
    assert text_of(path) == "Total\n500 EUR\nPaid"


def test_chosen_pages_are_sharp_unless_they_would_fill_the_context(book):
    def seen(pages, context, detail="auto"):
        message = user(media(book, pages=pages, detail=detail))
        return Planner(Tiling("model", context), Budget(100, 100)).seen(message)[0]

    sharp = seen("1-10", 10**6)
    assert seen("1-10", 2 * sharp.tokens).tokens == sharp.tokens
    tight = seen("1-10", sharp.tokens)
    assert (len(tight.shots), tight.tokens) == (10, seen("1-10", 10**6, "low").tokens)
    assert tight.tokens < sharp.tokens <= seen("1-10", sharp.tokens, "high").tokens
