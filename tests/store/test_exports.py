"""Archives, the other exports, and the stored sample of each format version."""

import base64
import io
import json
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial

import pytest
from PIL import Image

from chat.exports import archive, markdown, training
from chat.exports.omissions import Omissions
from chat.exports.selection import branches_of
from media.download import Downloader
from messages import events
from messages.errors import BadInput, PeekError
from messages.parts import Text, ToolCall, ToolResult
from messages.seen import Mark
from prompts.presets import Preset
from store import database
from store.records import record_of
from tests.support.files import DATA, EXAMPLES, INPUTS, user
from tests.support.visitor import Visitor
from turns.sources import Sources
from ui import documents, transcript

STORES = DATA / "stores"


@pytest.fixture
def me(start, script):
    """With a conversation that has files, a mark, a tool call and a comparison."""
    me = Visitor(start(system="Be brief."))
    photo = me.upload(INPUTS / "exif-6.jpg", crop=(0, 0, 1, 0.5))
    script.write(
        events.ReasoningDelta("Hm."), events.Marked((Mark("it", (1, 2, 3, 4), "a", (9, 9), photo.attachment.id),))
    )
    me.ask(script, "Is <image> *in*", photo, "?", answer="**Yes** <script>alert(1)</script>")
    result = ToolResult("call-1", (Text("Zoomed."), me.upload(INPUTS / "exif-3.jpg")))
    script.write("First.", events.PartAdded(ToolCall("call-1", "zoom", '{"x": 1}')), events.PartAdded(result))
    me.ask(script, me.upload(INPUTS / "frames-3.mp4"), answer="Old.")
    script.reply("A clip.")
    me.app.chat.compare(replace(me.asking, model="two"), me.branch[-1].id)
    me.finished()
    me.app.history.pin("me", me.asking.conversation, True)
    return me


def exported(me, write):
    branches = branches_of(me.app.branches, me.asking.owner, [me.asking.conversation], omissions := Omissions())
    write(branches, out := io.BytesIO(), omissions)
    return out


def archived(me, times=1, **more):
    me.app.archives.write(me.asking.owner, [me.asking.conversation] * times, out := io.BytesIO(), **more)
    return out


def imported(app, owner, data):
    with app.uploads.scratch() as path:
        path.write_bytes(data)
        return app.archives.read(owner, path)


def content(app, owner, id):
    """All that is stored, with each id replaced by its number."""
    conversation, numbers = app.store.get(owner, id), {}
    nodes = app.store.tree(conversation)
    shown = [app.store.shown(node) for node in nodes]
    text = json.dumps([record_of(conversation, nodes, None).model_dump(mode="json"), shown], default=asdict)
    return re.sub(r'"[0-9a-f]{24}"', lambda found: f'"{numbers.setdefault(found[0], len(numbers))}"', text)


def test_an_archive_round_trips_whole_and_a_second_import_adds_nothing(me, start, tmp_path):
    me.app.presets.save("me", "mine", "Count them.")
    out = archived(me, with_presets=True)
    other = start(data_dir=tmp_path / "other")
    [id] = imported(other, "you", out.getvalue()).added
    assert json.loads(content(other, "you", id)) == json.loads(content(me.app, "me", me.asking.conversation))
    first, reply, *_, last = other.branches.nodes("you", id)
    assert first.message.media[0].attachment.path.read_bytes() == (INPUTS / "exif-6.jpg").read_bytes()
    assert (reply.reply.marks[0].attachment, len(last.compared)) == (first.message.media[0].attachment.id, 2)
    assert [type(part) for part in last.compared[0].reply.parts] == [Text, ToolCall, ToolResult, Text]
    assert other.uploads.get("you", last.compared[0].files[0].attachment.id).path.is_file()
    assert last.reply.settings == (("system", "Be brief."),)
    assert (other.presets.own("you"), other.history.entries("you", "clip")[0].id) == (
        [Preset("mine", "Count them.")],
        id,
    )
    assert imported(other, "you", out.getvalue()) == archive.Imported([], 1)


def in_second(path, value):
    def change(files):
        *steps, last = path
        record = at = json.loads(files["conversations/1.json"])
        for step in steps:
            at = at[step]
        at[last] = value
        files["conversations/1.json"] = json.dumps(record)

    return change


def in_files(content):
    return lambda files: files.update({name: content for name in files if name.startswith("files/")})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda files: files.pop("manifest.json"), "not a peekchat archive"),
        (lambda files: files.update({"manifest.json": '{"format": "peekchat", "version": 99}'}), "newer peekchat"),
        (lambda files: files.pop("conversations/1.json"), "not a whole"),
        (lambda files: files.update({"conversations/1.json": "{"}), "damaged"),
        (lambda files: files.update({"padding": bytes(3_000_000)}), "--max-archive-mb"),
        (in_files(b"other bytes"), "damaged"),
        (in_second(["leaf"], "nothing"), "the leaf"),
        (in_second(["messages", 0, "parent"], "nothing"), "not a tree"),
        (in_second(["messages", 0, "role"], "system"), "damaged"),
        (in_second(["messages", 1, "reply", "marks", 0, "size"], [0, 0]), "impossible"),
        (in_second(["messages", 0, "parts", 1, "view", "crop"], [1, 1, 0, 0]), "region"),
        (in_second(["files"], {"x": {"name": "a", "sha256": "../../a"}}), "damaged"),
        (in_second(["messages", 0, "parts", 0, "type"], "reasoning"), "only a reply"),
        (in_second(["messages", 0, "parts", 1, "attachment"], "nothing"), "not listed"),
        (in_second(["messages", 1, "shown", "base"], "nothing"), "no earlier reply"),
        (in_second(["messages", 3, "shown", "base"], None), "does not fit its base"),
        (in_second(["messages", 1, "shown", "delta"], "?"), "not a whole"),
        (in_second(["settings", "temperature"], -1), "temperature"),
    ],
)
def test_a_bad_archive_is_refused_and_changes_nothing(me, start, tmp_path, change, words):
    with zipfile.ZipFile(archived(me, times=2)) as whole:
        files = {name: whole.read(name) for name in whole.namelist()}
    change(files)
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as changed:
        for name, data in files.items():
            changed.writestr(name, data)
    other = start(data_dir=tmp_path / "other", max_archive_mb=2)

    def dump():
        other.store.purge()
        return [line for line in other.database._connection.iterdump() if '"search_' not in line]

    before = dump()
    with pytest.raises(BadInput, match=words):
        imported(other, "you", out.getvalue())
    assert (dump(), [path.parent.name for path in tmp_path.glob("other/*/*")]) == (before, ["running"])


def test_an_archive_cut_short_or_with_a_flipped_byte_is_refused_or_whole(me, start, tmp_path):
    data, other = archived(me).getvalue(), start(data_dir=tmp_path / "other")
    want = content(me.app, "me", me.asking.conversation)
    for at in {*range(0, len(data), len(data) // 15), *range(len(data) - 300, len(data), 7)}:
        for owner, broken in [
            (f"cut{at}", data[:at]),
            (f"flip{at}", data[:at] + bytes([data[at] ^ 255]) + data[at + 1 :]),
        ]:
            try:
                [id] = imported(other, owner, broken).added
            except PeekError:
                assert other.history.entries(owner) == []
            else:
                assert json.loads(content(other, owner, id)) == json.loads(want)


def test_markdown_and_html_keep_text_as_text(me):
    text = exported(me, markdown.write).getvalue().decode()
    assert "## You\n\nIs \\<image\\> \\*in\\* *\\[exif-6.jpg, cropped\\]* ?\n\n## one\n\n> Hm.\n\n**Yes**" in text
    page = exported(me, partial(documents.write_html, "", partial(me.app.playback.playable, "me"))).getvalue().decode()
    assert ("<script" in page, "Is &lt;image&gt; *in*" in page, "<strong>Yes</strong>" in page) == (False, True, True)
    assert [url.partition(";")[0] for url in re.findall(r' src="([^"]*)', page)] == [
        "data:image/jpeg",
        "data:video/mp4",
    ]


def test_training_data_has_a_picture_for_each_placeholder_and_ends_at_a_whole_reply(me, script, tmp_path):
    me.send("Unanswered")
    me.app.chat.stop("me", me.asking.conversation)
    found = json.loads(exported(me, partial(training.write_openai, shown=me.app.branches.shown)).getvalue())
    messages = Sources(me.app.settings.view, me.app.settings.limits, tmp_path, Downloader([], 1)).messages(found)
    assert [(one.role[0], len(one.media)) for one in messages] == [("s", 0), ("u", 1), ("a", 0), ("u", 3), ("a", 0)]
    photo, sent = me.branch[0].message.media[0].attachment, found["messages"][1]["content"][1]["image_url"]["url"]
    assert Image.open(io.BytesIO(base64.b64decode(sent.partition(",")[2]))).size == (photo.width, photo.height // 2)
    with zipfile.ZipFile(exported(me, partial(training.write_ovis, shown=me.app.branches.shown))) as ovis:
        [entry] = json.loads(ovis.read("data.json"))
        assert [turn["from"] for turn in entry["conversations"]] == ["system", "human", "gpt", "human", "gpt"]
        assert json.dumps(entry).count("<image>") == len(entry["image"]) == 4
        assert {f"images/{name}" for name in entry["image"]} == set(ovis.namelist()) - {"data.json", "left-out.txt"}


def test_an_import_brings_back_a_conversation_that_is_deleted_while_the_two_are_compared(start, script, monkeypatch):
    me, out = Visitor(start()), io.BytesIO()
    me.ask(script, me.upload(EXAMPLES / "cat.jpg"), "What?")
    app, node_of = me.app, me.app.store.node_of
    app.archives.write("me", [me.asking.conversation], out)

    def after_deleting(row):
        app.store.delete(me.asking.conversation)
        return node_of(row)

    monkeypatch.setattr(app.store, "node_of", after_deleting)
    [id] = imported(app, "me", out.getvalue()).added
    assert app.branches.nodes("me", id)[0].message.media[0].attachment.path.exists()


def check_sample(app, script, id, has_tool_call, has_probabilities):
    """Every sample holds this conversation. See its README."""
    [entry] = app.history.entries("visitor:sample", "小猫")
    question, reply = app.branches.nodes("visitor:sample", entry.id)
    assert (entry.id, entry.title, question.message.text, reply.message.text) == (
        id or entry.id,
        "What is this?",
        "What is this?",
        "一只小猫。",
    )
    part, settings = question.message.media[0], app.store.get("visitor:sample", entry.id).settings
    assert (part.view.crop, part.attachment.id, Image.open(part.attachment.path).size) == (
        (0, 0, 0.5, 1),
        entry.cover,
        (16, 12),
    )
    assert (len(reply.siblings), reply.reply.reasoning, settings["system"], settings["model"]) == (
        2,
        "Hm.",
        "Be brief.",
        "one",
    )
    if has_tool_call:
        call, result, text = app.branches.nodes("visitor:sample", entry.id, reply.siblings[0])[-1].reply.parts
        assert (call.name, result, text) == ("zoom", ToolResult(call.id, (Text("Zoomed."), part)), Text("A cat."))
    cat = app.branches.probabilities(reply)[2:3]
    assert cat == (((3, 4, 0.6, (("狗", 0.3),)),) if has_probabilities else ())
    assert app.store.shown(reply).seen[0].attachment == part.attachment.id
    assert "小猫" in transcript.snapshot(app.branches, "visitor:sample", entry.id)["messages"][1]["html"]
    script.reply("Yes.")
    app.chat.send(replace(Visitor(app, "visitor:sample").asking, conversation=entry.id), user("Sure?"))
    app.chat.delete("visitor:sample", entry.id)
    assert not part.attachment.path.exists()


@pytest.mark.parametrize("version", range(1, database.VERSION + 1))
def test_a_database_of_each_version_opens_whole_and_never_expires(start, script, tmp_path, version):
    folder = shutil.copytree(STORES / f"database-{version}", tmp_path / "data")
    with closing(sqlite3.connect(folder / "peekchat.db")) as stored:
        assert stored.execute("PRAGMA user_version").fetchone() == (version,)
    app = start(share=True, expire_hours=1e-9)
    assert app.store.expired() == []
    if version >= 4:
        [found] = app.drafts.at("visitor:sample", app.history.entries("visitor:sample")[0].id)
        assert (found.draft.pieces[0], found.draft.settings, found.files[0].width) == ("And ", {"seed": "7"}, 16)
        assert found.draft.edit.set_aside == ["Later"]
    ratings = app.ratings.of("visitor:sample", app.history.entries("visitor:sample")[0].id).values()
    assert [(one.is_good, one.correction) for one in ratings] == ([(False, "A kitten.")] if version >= 6 else [])
    if version >= 7:
        scores = [(one.model, one.score) for one in app.review.report("visitor:sample").models]
        [(_, (question, reply))] = app.review.lessons("visitor:sample")
        assert (scores, question.text, reply.text) == ([("one", 0), ("two", 1)], "Which animal?", "Cat")
        assert reply.seen[0].width == 16
        app.batches.clear("visitor:sample")
    check_sample(app, script, None, version >= 3, version >= 8)


@pytest.mark.parametrize("version", range(1, archive.VERSION + 1))
def test_an_archive_of_each_version_opens_whole(start, script, version):
    app = start()
    [id] = imported(app, "visitor:sample", (STORES / f"archive-{version}.zip").read_bytes()).added
    check_sample(app, script, id, version >= 2, version >= 3)
