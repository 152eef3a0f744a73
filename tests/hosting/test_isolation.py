"""Walks every route, call and event that the server has, as a stranger who knows all of a visitor's ids."""

import base64
import io
import json
import re
import time

import httpx
import pytest

from tests.support.caller import API, Caller
from tests.support.files import EXAMPLES
from tests.support.routes import routes_of
from tests.support.waiting import until
from web import passwords

SECRET, CAT = "hunter2", EXAMPLES / "cat.jpg"


def filled(path, value):
    return re.sub(r"\{[^}]*\}", value, path).lstrip("/")


def test_no_visitor_can_read_change_stop_or_search_anothers(scripted):
    address, app, script = scripted(storage_mb=50)
    victim, stranger = Caller(address), Caller(address)
    file = victim.upload(CAT).json()["id"]
    row = victim.add_to_batch(file, SECRET)
    draft = {"pieces": [SECRET, {"name": "cat.jpg", "media": file}]}
    victim.call("draft-save", place="new", id="draft", draft=draft)
    victim.call("preset-save", name=SECRET, text=SECRET)
    script.reply(SECRET)
    moment = victim.call("live-look", frame=base64.b64encode(CAT.read_bytes()).decode(), text=SECRET)
    until(lambda: victim.call("live-answer", message=moment)["status"] == "stop")
    script.reply(SECRET)
    conversation = victim.say(SECRET, file, settings={"system": SECRET}).json()["result"]["conversation"]
    question, reply = (one["id"] for one in victim.finished(conversation)["messages"])
    victim.call("publish", conversation=conversation)
    victim.call("rate", conversation=conversation, message=reply, good=False, text=f"Not {SECRET}")
    script.reply("Theirs.")
    own = stranger.say("Mine").json()["result"]["conversation"]
    stranger.finished(own)
    script.write(SECRET)
    victim.say("More", conversation=conversation, settings={"system": SECRET})
    events = victim.events()
    event_id = victim.join(events["follow"], "session", conversation=conversation, ticket=1).json()["event_id"]

    def state():
        names = ("open", "details", "history", "presets", "batch")
        return [
            *(victim.call(name, conversation=conversation) for name in names),
            victim.call("open", with_drafts=True),
        ]

    before = until(lambda: SECRET in (found := state())[0]["messages"][-1]["html"] and found)
    ids = [conversation, question, reply, file, moment, "session", event_id, app.attachments.get_unchecked(file).sha256]

    def check(response):
        assert SECRET not in response.text, response.url
        assert not response.content.startswith((b"\xff\xd8", b"\x89PNG")) or "pwa" in str(response.url), response.url

    calls = [path.rpartition("/")[2] for _, path in routes_of(address) if f"{API}/call/" in path]
    assert {"send", "gauge", "batch-fill", "draft-save", "live-keep", "rate", "unrate"} <= set(calls)
    for name in calls:
        for where in (conversation, own):
            for message in (question, reply, moment):
                given = {
                    "conversation": where,
                    "message": message,
                    "parts": [{"media": file}],
                    "text": SECRET[:-1],
                    "confirmed": True,
                    "good": True,
                    "row": row,
                    "token": 0,
                    "url": "none",
                    "alternative": 0,
                    "media": file,
                    "with_drafts": True,
                    "place": where,
                    "id": "draft",
                    "draft": {"pieces": [{"name": "theirs", "media": file}]},
                }
                if where == conversation or name not in ("delete", "rename"):
                    check(stranger.attempt(name, **given, **{"name": SECRET} if name == "preset-delete" else {}))
    assert "cat.jpg" not in stranger.attempt("open", conversation=own, with_drafts=True).text
    assert stranger.call("history", text=SECRET)["entries"] == []
    body = {"session_hash": "session", "event_id": event_id, "fn_index": events["follow"]["id"], "data": []}
    for method, path in routes_of(address):
        for id in ids if "{" in path else ids[:1]:
            query = {"conversation": conversation, "format": "markdown", "session_hash": "session"}
            if path.endswith("queue/data"):
                continue  # it is listened to below, as Gradio breaks the connection for a session that has not begun
            check(stranger.request(method, filled(path, id), params=query, json=body if method == "POST" else None))
    check(stranger.get(f"gradio_api/file={app.attachments.get_unchecked(file).path}"))
    for event in events.values():
        stranger.join(
            event, "session", *["org/one"] * len(event["inputs"]), conversation=conversation, ticket=1, model=""
        )
        assert SECRET not in json.dumps(list(stranger.listen("session")))

    assert state() == before
    script.write(None)
    assert SECRET in json.dumps(list(victim.listen("session")))
    assert victim.get(f"{API}/media/{file}/preview").content.startswith(b"\xff\xd8")
    app.close()


@pytest.fixture(scope="module")
def users(tmp_path_factory):
    path = tmp_path_factory.mktemp("users") / "users"
    passwords.add(path, "ann", "a long pässword")
    return path


def test_with_a_login_no_route_answers_a_stranger(scripted, users):
    address, _, _ = scripted(auth_file=users)
    with httpx.Client(base_url=address) as stranger:
        answered = {
            path
            for method, path in routes_of(address)
            if stranger.request(method, filled(path, "x")).status_code != 401
        }
    assert answered == {"/healthz", "/gradio_api/startup-events"}


def test_a_login_is_hashed_throttled_and_ended_by_a_new_password(scripted, users, peekchat, monkeypatch):
    address, _, _ = scripted(auth_file=users)

    def add_user(password):
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{password}\n"))
        return peekchat("add-user", "bob", "--auth-file", users)[0]

    def log_in(name, password):
        return bob.post("", data={"name": name, "password": password}).status_code

    bob = Caller(address)
    assert (add_user("short"), add_user("correct horse"), "horse" in users.read_text()) == (2, 0, False)
    assert (log_in("bob", "a long pässword"), bob.attempt("open").status_code) == (401, 401)
    assert (log_in("bob", "correct horse"), bob.call("open")["user"], bob.call("open")["lifetime"]) == (303, "bob", 0)
    [(name, session)] = [cookie for cookie in bob.cookies.items() if "login" in cookie[0]]
    forged = {"cookie": f"{name}={session.replace(b'bob'.hex(), b'ann'.hex(), 1)}"}
    assert httpx.get(address, headers=forged).status_code == 401
    add_user("another horse")
    assert bob.attempt("open").status_code == 401
    assert [log_in("bob", "a guess") for _ in range(5)] + [log_in("bob", "another horse")] == [401] * 5 + [429]
    assert log_in("ann", "a long pässword") == 303


def test_a_session_ends_after_thirty_days(scripted, users, monkeypatch):
    ann, now = Caller(scripted(auth_file=users)[0]), time.time()
    ann.post("", data={"name": "ann", "password": "a long pässword"})
    [(name, session)] = [cookie for cookie in ann.cookies.items() if "login" in cookie[0]]
    for days, status in [(29, 200), (31, 401)]:
        monkeypatch.setattr("itsdangerous.TimestampSigner.get_timestamp", lambda _: int(now + days * 86400))  # noqa: B023
        assert httpx.get(ann.base_url, headers={"cookie": f"{name}={session}"}).status_code == status
