"""What a hosted instance refuses, removes and records. `share` here only marks the settings; no tunnel is opened."""

import logging
import re
import signal
import sqlite3
import time
from contextlib import closing

import httpx
import numpy as np
import pytest
from PIL import Image

from chat.drafts import Draft
from cli import serve
from messages.errors import BadInput, Busy, NotFound
from messages.options import Capabilities
from settings.reading import read_settings
from settings.server import HOSTED, ServerSettings
from tests.support.caller import API, Caller
from tests.support.client import client, question
from tests.support.files import EXAMPLES, INPUTS
from tests.support.server import free_port, serving
from tests.support.visitor import Visitor
from tests.support.waiting import until
from turns import admission
from turns.redaction import redact

CAT = EXAMPLES / "cat.jpg"


@pytest.fixture
def hosted(scripted):
    """Hosted by way of --public-url, so that it still listens only on loopback."""
    return lambda **options: scripted(port=(port := free_port()), public_url=f"http://127.0.0.1:{port}", **options)


def test_hosted_defaults_apply_only_when_others_can_reach_it_and_give_way_to_options(monkeypatch):
    assert ServerSettings().for_serving() == ServerSettings()
    monkeypatch.setenv("PEEKCHAT_EXPIRE_HOURS", "0")
    found = ServerSettings(host="0.0.0.0", max_file_mb=4000).for_serving()
    assert found.model_dump(include=set(HOSTED)) == HOSTED | {"expire_hours": 0, "max_file_mb": 4000}
    generous = read_settings({"share": True, "max_tokens": 9000}).for_serving()
    assert generous.visitors_options(generous.default_reply).max_tokens == 9000


def test_share_asks_gradio_for_a_tunnel_and_turns_the_api_off(start, monkeypatch):
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda local_port, **_: f"http://127.0.0.1:{local_port}/stub")
    addresses = serve.launch(start(share=True, port=free_port()))
    assert addresses.shared.endswith("/stub")
    assert httpx.get(f"{addresses.local}v1/models").status_code == 401
    addresses.stop()


def test_turns_are_limited_for_each_visitor_and_for_all_until_the_minute_passes(start, script, monkeypatch):
    app = start(share=True, turns_per_minute=2, total_turns_per_minute=3)
    me = Visitor(app, "visitor:a")
    for _ in range(2):
        me.ask(script, "Hi")
    with pytest.raises(Busy, match=r"You have reached the limit of 2 turns a minute. Try again in \d+ s"):
        me.send("Hi")
    assert len(me.branch) == 4
    Visitor(app, "visitor:new cookie").ask(script, "Hi")
    with pytest.raises(Busy, match="This server has reached"):
        Visitor(app, "visitor:another cookie").send("Hi")
    monkeypatch.setattr(admission, "_MINUTE", 0.0)
    assert me.ask(script, "Hi").status == "stop"


def test_a_full_line_refuses_at_once_and_shows_each_their_place(hosted):
    address, app, script = hosted(max_queue=2, api_key="sesame")
    first, second = Caller(address), Caller(address)
    first.say("Runs")
    until(lambda: script.asked)
    later = first.say("Waits").json()["result"]["conversation"]
    assert "You have 2 replies under way" in first.say("One too many").json()["error"]
    other = second.say("Goes ahead").json()["result"]["conversation"]
    for caller, id, place in [(second, other, 1), (first, later, 2)]:
        until(lambda: f"number {place} in line" in caller.call("open", conversation=id)["messages"][-1]["html"])  # noqa: B023
    refused = Caller(address).say("No room")
    assert (refused.status_code, "Try again in about" in refused.json()["error"]) == (429, True)
    refused = httpx.post(
        f"{address}v1/chat/completions", json={"messages": [question("Hi")]}, headers={"authorization": "Bearer sesame"}
    )
    assert (refused.status_code, int(refused.headers["retry-after"]) > 0) == (429, True)
    script.write(None, None, None)
    until(lambda: not app.runner.turns)


def test_storage_is_limited_for_each_and_in_total_and_freed_by_deleting(hosted, tmp_path, monkeypatch):
    others = [tmp_path / name for name in ("b.jpg", "c.jpg")]
    for path in others:
        path.write_bytes(CAT.read_bytes() + path.name.encode())
    size = CAT.stat().st_size / 1e6
    address, _, script = hosted(storage_mb=size * 1.5, total_storage_mb=size * 2.5, max_file_mb=size * 1.1)
    first, second, third = (Caller(address) for _ in range(3))
    assert "larger than the limit" in first.upload(EXAMPLES / "coffee.jpg").json()["error"]
    script.reply("Yes.")
    conversation = first.say("Hi", first.upload(CAT).json()["id"]).json()["result"]["conversation"]
    assert "Delete a conversation" in first.upload(CAT).json()["error"]
    assert first.post(f"{API}/media", content=iter([CAT.read_bytes()])).status_code == 429
    assert first.say("word " * 9000).status_code == 429
    assert second.upload(others[0]).status_code == 200
    assert "storage is full. Try again in about 3 days" in third.upload(others[1]).json()["error"]
    first.finished(conversation)
    first.call("delete", conversation=conversation)
    drafted = third.upload(others[1]).json()["id"]
    for pieces, status in [([{"name": "a.jpg", "media": drafted}], 429), ([], 200)]:
        third.call("draft-save", place="new", id="mine", draft={"pieces": pieces})
        assert third.upload(CAT).status_code == status


def test_visitors_get_only_the_operators_models_and_reply_length_and_no_paths(hosted, tiny):
    address, app, script = hosted(max_reply_tokens=50, api_key="sesame")
    me = Caller(address)
    file = me.upload(CAT).json()["id"]
    for model in (str(tiny("smolvlm")), "some/model", address):
        assert me.say("Hi", settings={"model": model}).json()["error"] == "That model is not offered here."
        assert me.get(f"{API}/media/{file}/pixels", params={"model": model}).status_code == 400
        me.join(me.events()["pick"], "session", model=model)
        assert "That model is not offered here." in str(list(me.listen("session")))
    assert app.catalogue.offered == ["org/one", "two"]
    assert "at most 50 tokens" in me.say("Hi", settings={"max_tokens": "51"}).json()["error"]
    script.write(RuntimeError("No /srv/models/a b/weights.bin with sesame"))
    failed = me.finished(
        me.say("Hi", settings={"remote": address, "max_reply_tokens": "0"}).json()["result"]["conversation"]
    )
    assert "weights.bin with (a key)" in failed["messages"][-1]["html"]
    assert ("/srv" in failed["messages"][-1]["html"], script.asked[-1][1].reply_limit(Capabilities(8192))) == (
        False,
        50,
    )


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("'/home/ann/.cache/x.bin' is cut", "'x.bin' is cut"),
        (r"C:\Users\ann\x.bin is cut", "x.bin is cut"),
        ("The engine at gpu:8000 failed: gpu:8000 hates k3y", "The engine failed: the engine hates (a key)"),
        ("Use Qwen/Qwen3-VL, GET /v1/models, and/or 1/2/3 of https://a.example/b/c", None),
    ],
)
def test_what_strangers_are_told(text, told):
    assert redact(text, ServerSettings(share=True, remote="http://gpu:8000/v1", remote_key="k3y")) == (told or text)


def test_what_an_anonymous_visitor_leaves_expires_and_a_users_stays(start, script, monkeypatch):
    app = start(share=True, expire_hours=1)
    guest, member = Visitor(app, "visitor:a"), Visitor(app, "user:ann")
    guest.ask(script, guest.upload(CAT))
    member.ask(script, "Hi")
    [row] = app.batches.expect("visitor:a", ["coffee.jpg"])
    app.batches.fill("visitor:a", row, "", guest.upload(EXAMPLES / "coffee.jpg").attachment.id)
    drafted = {"name": "rocket.jpg", "media": guest.upload(EXAMPLES / "rocket.jpg").attachment.id}
    app.drafts.save("visitor:a", "new", "mine", Draft(pieces=[drafted]))
    app.presets.save("visitor:a", "mine", "Hi")
    now = time.time()
    for minutes, is_kept in [(59, True), (61, False)]:
        monkeypatch.setattr(time, "time", lambda: now + minutes * 60)  # noqa: B023
        app.janitor.sweep()
        left = (app.history.entries("visitor:a"), app.presets.own("visitor:a"), app.batches.table("visitor:a").rows)
        assert [*map(bool, left), bool(app.drafts.at("visitor:a", "new"))] == [is_kept] * 4
        assert len(list(app.settings.data_folder.glob("files/*"))) == (3 if is_kept else 0)
    assert len(member.branch) == 2


def test_a_reply_goes_on_while_its_page_follows_and_stops_once_it_has_gone(hosted):
    address, app, script = hosted(grace_seconds=2)
    me = Caller(address)
    follow = me.events()["follow"]
    conversation = me.say("Hi").json()["result"]["conversation"]
    me.join(follow, "session", conversation=conversation, ticket=1)
    script.write("So far")
    with closing(me.listen("session")) as messages:
        next(messages)
        time.sleep(3)
        assert app.runner.turns[0].is_running
    until(lambda: not app.runner.turns)
    assert re.search(
        'data-status="stopped".*no page of yours had been open for 2 seconds.*So far',
        me.finished(conversation)["messages"][-1]["html"],
        re.S,
    )


def test_a_link_shows_only_what_was_published_and_a_copy_outlives_it(start, script):
    app = start(system="A secret prompt.")
    me = Visitor(app)
    me.ask(script, me.upload(CAT), "Public")
    app.publishing.publish("me", me.asking.conversation)
    me.ask(script, later := me.upload(EXAMPLES / "coffee.jpg"), "Private")
    link = app.publishing.link_of("me", me.asking.conversation)
    assert (len(link.token) >= 32, link.is_current, len(app.publishing.read(link.token)[1])) == (True, False, 2)
    with pytest.raises(NotFound):
        app.publishing.file(link.token, later.attachment.id)
    copy = app.publishing.copy("them", link.token)
    app.publishing.revoke("me", me.asking.conversation)
    with pytest.raises(BadInput, match="revoked"):
        app.publishing.copy("them", link.token)
    app.chat.delete("me", me.asking.conversation)
    asked, reply = app.branches.nodes("them", copy)
    copied = app.uploads.get("them", asked.message.media[0].attachment.id)
    assert copied.name == "cat.jpg"
    assert np.abs(np.array(Image.open(copied.path), float) - np.array(Image.open(CAT))).mean() < 2
    assert (app.store.get("them", copy).settings, app.store.shown(reply)) == ({}, None)


def test_a_turn_is_one_line_with_no_content_and_metrics_need_the_key(hosted, caplog):
    address, _, script = hosted(api_key="sesame")
    script.reply("Private answer")
    with caplog.at_level(logging.INFO, "turns"):
        client(address, "sesame").chat.completions.create(
            model="one", messages=[question("Private question")], user="ann"
        )
    assert httpx.get(f"{address}metrics").status_code == 401
    [line] = [one.getMessage() for one in caplog.records if one.name.startswith("turns.metrics")]
    assert re.fullmatch(
        r"turn caller=api:\w{8} model=one outcome=stop prompt=\d+ cached=0 reply=7( \w+=[\d.]+){3}", line
    )
    metrics = httpx.get(f"{address}metrics", headers={"authorization": "Bearer sesame"}).text
    for sample in (
        'peekchat_tokens_total{kind="completion",model="one"} 7.0',
        'peekchat_turns_total{model="one",outcome="stop"} 1.0',
        'peekchat_latency_seconds_count{model="one",until="first_token"} 1.0',
        "peekchat_queue_waiting 0.0",
    ):
        assert sample in metrics


def test_sigterm_saves_the_reply_in_progress_and_exits(web, tmp_path):
    web.routes["/v1/models"] = lambda it: it.answer({"data": [{"id": "one"}]})
    web.routes["/v1/chat/completions"] = lambda it: (it.chunks("So far"), it.await_hang_up())
    with serving(tmp_path, "--remote", web.url) as (address, process):
        me = Caller(address)
        conversation = me.say("Hi").json()["result"]["conversation"]
        until(lambda: "So far" in me.call("open", conversation=conversation)["messages"][-1]["html"])
        process.send_signal(signal.SIGTERM)
        assert process.wait(50) == 0
    with closing(sqlite3.connect(tmp_path / "peekchat.db")) as database:
        assert database.execute("SELECT parts, status FROM messages").fetchall()[-1] == (
            '[{"type": "text", "text": "So far"}]',
            "interrupted",
        )


def test_a_reader_plays_and_copies_a_published_video_although_its_owner_is_at_the_limit(scripted):
    clip = INPUTS / "plain.mp4"
    address, _, script = scripted(storage_mb=clip.stat().st_size * 1.6 / 1e6)
    owner, reader = Caller(address), Caller(address)
    file = owner.upload(clip).json()["id"]
    script.reply("Yes.")
    conversation = owner.say("Hi", file).json()["result"]["conversation"]
    owner.finished(conversation)
    owner.call("publish", conversation=conversation)
    token = owner.call("details", conversation=conversation)["link"]["token"]
    assert owner.upload(clip).status_code == 429
    assert reader.get(f"shared/{token}/{file}/play").status_code == 200
    assert len(reader.call("copy", text=token)["messages"]) == 2
    too_large = Caller(address).post(f"{API}/media", content=clip.read_bytes() * 2)
    assert "more than all of your" in too_large.json()["error"]
