"""Every field of every dialog, with real key presses."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import type_into
from tests.support.files import EXAMPLES, INPUTS

FIELDS = ":is(input:not([type=file], [readonly]), textarea, select)"
EDGES = ["left", "top", "right", "bottom"]
JOBS = ["job"] * 3


def editor_for(path):
    def opened(tab, script):
        tab.write(path)
        expect(tab("#gauge")).to_be_visible()
        tab(".chip .open").click()

    return opened


def manage(tab, script):
    script.reply("Yes.")
    tab.ask("A pet")
    tab.manage("A pet")


def compare(tab, script):
    script.reply("Yes.")
    tab.ask("A pet")
    tab.button("Compare with another model or other settings").click()
    expect(tab("#compare")).to_be_visible()
    tab("#compare [name=model]").press("End")  # "Another…", which shows the box for its name


def rating(tab, script):
    script.reply("Yes.")
    tab.ask("A pet")
    tab.button("Bad reply").click()
    tab.button("Add a correction").click()


def batch_model(tab, script):
    tab.button("Batch").click()
    tab.button("Add a model").click()
    expect(tab("#batch-model")).to_be_visible()
    tab("#batch-model [name=model]").press("End")


def batch_correction(tab, script):
    tab.button("Batch").click()
    tab("#batch-files").set_input_files(EXAMPLES / "cat.jpg")
    type_into(tab("#batch-prompt"), "Who?")
    script.reply("A dog.")
    tab("#batch-run").click()
    tab.button("Correct: cat.jpg").click()


def presets(tab, script):
    tab("#show-presets").click()


def models(tab, script):
    tab("#model-menu").click()


def whole_file(tab, script):
    editor_for(INPUTS / "three-pages.pdf")(tab, script)
    tab("#editor-whole-file").click()


def finished_summary(tab, script):
    whole_file(tab, script)
    tab("#whole-file [value=summary]").click()
    for _ in range(10):
        script.reply("Short.")
    tab.button("Start").click()
    expect(tab("#whole-file [data-status]")).to_have_text("Done.")


DIALOGS = {
    "transcript": ("whole-file", whole_file, [*JOBS, "pages", "reading"]),
    "summary": ("whole-file", finished_summary, [*JOBS, "pages", "format"]),
    "picture": ("editor", editor_for(EXAMPLES / "cat.jpg"), [*EDGES, "detail"]),
    "document": ("editor", editor_for(INPUTS / "three-pages.pdf"), [*EDGES, "detail", "pages", "sampling"]),
    "sound": ("editor", editor_for(INPUTS / "voice-note.opus"), ["sampling", "start", "end"]),
    "video": (
        "editor",
        editor_for(INPUTS / "fps-60.mp4"),
        [*EDGES, "detail", "sampling", "time", "times", "start", "end", "frames", "fps", "soundtrack"],
    ),
    "manage": ("manage", manage, ["title"]),
    "compare": ("compare", compare, ["model", "other", "detail", "temperature", "thinking", "system"]),
    "rating": ("rate", rating, ["correction"]),
    "batch model": ("batch-model", batch_model, ["model", "other"]),
    "batch correction": ("batch-correct", batch_correction, ["text"]),
    "models": ("models", models, ["search", "model"]),
    "presets": ("presets", presets, ["prompt", "name"]),
}


def test_no_field_is_left_out_of_these_tests(tab):
    on_page = tab(f"dialog {FIELDS}").evaluate_all("all => all.map((one) => [one.closest('dialog').id, one.name])")
    assert set(map(tuple, on_page)) == {(dialog, name) for dialog, _, names in DIALOGS.values() for name in names}


@pytest.mark.parametrize("case", DIALOGS)
def test_each_field_takes_keys_and_tab_moves_on_and_escape_closes(tab, script, case):
    dialog, open_it, names = DIALOGS[case]
    open_it(tab, script)
    expect(tab(f"#{dialog}")).to_be_visible()
    assert tab(f"#{dialog} {FIELDS}:visible").evaluate_all("all => all.map((one) => one.name)") == names
    keyboard = tab.page.keyboard
    for name in reversed(dict.fromkeys(names)):  # a field may hide those after it
        field = tab(f"#{dialog} [name={name}]")
        if name == "job":
            before = field.and_(tab(":checked")).input_value()
            field.and_(tab(":checked")).press("ArrowRight")
            field = field.and_(tab(":checked"))
            expect(field).not_to_have_value(before)
        elif name == "time":
            field.press("Home")
            keyboard.press("ArrowRight")
            expect(field).to_have_value("0.1")
        elif choices := field.locator("option:not([hidden])").evaluate_all("all => all.map((one) => one.value)"):
            field.press("Home")
            expect(field).to_have_value(choices[0])
            keyboard.press("End")
            expect(field).to_have_value(choices[-1])
        else:
            type_into(field, "139")
            keyboard.press("Backspace")
            keyboard.press("ArrowLeft")
            keyboard.press("2")
            expect(field).to_have_value("123")
        keyboard.press("Tab")
        expect(field).not_to_be_focused()
    keyboard.press("Escape")
    expect(tab(f"#{dialog}")).to_be_hidden()


def test_the_file_dialog_s_buttons_answer_to_the_keyboard(tab, script):
    editor_for(EXAMPLES / "cat.jpg")(tab, script)
    type_into(tab("#editor [name=left]"), "50")
    tab.button("Use all of it").press("Space")
    expect(tab("#editor [name=left]")).to_have_value("")
    type_into(tab("#editor [name=right]"), "50\n")
    expect(tab("#editor")).to_be_hidden()
    script.reply("Ok.")
    tab.ask()
    assert script.asked[-1][0][-1].media[0].view.crop == (0, 0, 0.5, 1)
