"""`/ask`, with `gradio_client` and with plain requests, on the scripted backend."""

import json

import httpx
import pytest
from gradio_client.exceptions import AppError, AuthenticationError

from messages import events
from messages.errors import ModelError
from tests.support.caller import Caller
from tests.support.files import EXAMPLES, INPUTS
from tests.support.gradio import Asker
from tests.support.server import free_port
from tests.support.waiting import until
from web import passwords

CAT = EXAMPLES / "cat.jpg"
NOT_UPLOADED = "A file must be one that you have uploaded"


@pytest.fixture(scope="module")
def hosted(scripted):
    port = free_port()
    return scripted(port=port, public_url=f"http://127.0.0.1:{port}", max_file_mb=1, max_files=2, system="Be kind.")


def as_file(path):
    return {"path": str(path), "url": str(path), "meta": {"_type": "gradio.FileData"}}


def call(client, route="ask", **body):
    """Calls the endpoint as curl does, and returns the last event's name and data."""
    event = client.post(f"gradio_api/call/{route}", json=body).json()["event_id"]
    name, data = client.get(f"gradio_api/call/ask/{event}").text.strip().split("\n")[-2:]
    return name.removeprefix("event: "), json.loads(data.removeprefix("data: "))


def test_the_client_finds_one_endpoint_and_its_files_reach_the_model_in_order(hosted):
    address, _, script = hosted
    me = Asker(address)
    [(name, endpoint)] = me.view_api(print_info=False, return_format="dict")["named_endpoints"].items()
    assert (name, [one["parameter_name"] for one in endpoint["parameters"]]) == ("/ask", ["question", "files"])
    job = me.start("Which?", CAT, INPUTS / "three-pages.pdf")
    script.write("The ")
    until(lambda: "The " in job.outputs())
    script.reply("first.")
    assert job.result(60) == "The first."
    (system, message), options = script.asked[-1]
    assert (system.text, message.words.split()) == ("Be kind.", ["cat.jpg", "three-pages.pdf", "Which?"])
    assert (options.max_default_tokens, options.owner.startswith("guest:")) == (4096, True)
    script.reply("Hello.")
    assert me.predict(question="Hi", api_name="/ask") == "Hello."


def test_what_the_model_missed_and_a_cut_short_reply_are_noted(hosted):
    address, _, script = hosted
    script.write("It says", events.Finished("length", events.Usage(), events.Timings()))
    text, deaf, cut = Asker(address).ask("What?", INPUTS / "voice-note.opus").split("\n\n")
    assert (text, cut) == ("It says", "Note: The reply reached its length limit.")
    assert deaf.startswith("Note: one cannot hear and transcription is off")


def test_refusals_and_failures_reach_the_client_in_a_visitors_words(hosted, tmp_path):
    address, _, script = hosted
    (tmp_path / "large.jpg").write_bytes(bytes(1_100_000))
    (tmp_path / "empty.jpg").touch()
    script.write("Half", ModelError("The model ran out of memory. Lower --context."))
    me = Asker(address)
    for arguments, words in [
        (["What?"], "ran out of memory"),
        (["What?", tmp_path / "large.jpg"], "larger than the limit of 1"),
        (["What?", tmp_path / "empty.jpg"], "empty.jpg is empty"),
        (["What?", CAT, CAT, CAT], "3 files; the limit is 2"),
        ([" "], "Give a question"),
        ([["a list"]], "The question comes first"),
        (["x" * 9000], "has room for 8,192"),
    ]:
        with pytest.raises(AppError, match=words) as refusal:
            me.ask(*arguments)
        assert "--" not in str(refusal.value)


def test_each_client_has_a_visitors_rate_and_storage(scripted):
    address, _, script = scripted(turns_per_minute=1, storage_mb=CAT.stat().st_size * 1.5 / 1e6)
    me = Asker(address)
    script.reply("One.")
    assert me.ask("First?", CAT) == "One."
    with pytest.raises(AppError, match="reached the limit of 1 turns a minute"):
        me.ask("Second?")
    with pytest.raises(AppError, match=r"That would take you past your|more than all of your"):
        me.ask("Third?", CAT, EXAMPLES / "coffee.jpg")
    script.reply("Theirs.")
    assert Asker(address).ask("First?", CAT) == "Theirs."


def test_no_url_is_fetched_no_path_read_and_no_other_visitors_file_reached(hosted, web):
    address, app, script = hosted
    theirs = Caller(address).upload(CAT).json()["id"]
    stranger, asked = Caller(address), len(script.asked)
    with pytest.raises(AppError, match=NOT_UPLOADED):
        Asker(address).ask("What?", f"{web.url}/cat.jpg")
    for path in (f"{web.url}/cat.jpg", CAT, theirs, app.attachments.get_unchecked(theirs).path, "\ud83d"):
        for files in ([as_file(path)], {"inner": as_file(path), "path": "x"}, str(path)):
            body = json.dumps({"data": ["What?", files]})
            event = stranger.post("gradio_api/call/ask", content=body, headers={"content-type": "application/json"})
            assert NOT_UPLOADED in stranger.get(f"gradio_api/call/ask/{event.json()['event_id']}").text
    assert (web.requests, len(script.asked)) == ([], asked)


def test_gradio_is_never_handed_a_file_in_any_events_data(hosted, monkeypatch):
    """It would fetch a public URL itself, before any handler runs."""
    from gradio import processing_utils

    handed, move = [], processing_utils.async_move_files_to_cache

    def noting(data, *more, **options):
        handed.append(data)
        return move(data, *more, **options)

    monkeypatch.setattr(processing_utils, "async_move_files_to_cache", noting)
    me = Caller(hosted[0])
    for event in me.events().values():
        if event["inputs"]:
            me.join(event, "session", *[[as_file("marked")]] * len(event["inputs"]))
            list(me.listen("session"))
    assert [data for data in handed if "marked" in str(data)] == [["marked"]] * 2  # the two inputs of /ask


def test_a_client_with_no_cookie_uploads_and_asks_as_the_api_page_shows(hosted):
    address, _, script = hosted
    with httpx.Client(base_url=address, timeout=60) as curl:
        [path] = curl.post("gradio_api/upload", files={"files": CAT.open("rb")}).json()
        script.reply("A cat.")
        assert call(curl, "v2/ask", question="What?", files=as_file(path)) == ("complete", ["A cat."])
        assert (script.asked[-1][0][-1].media[0].attachment.name, dict(curl.cookies)) == ("cat.jpg", {})
        assert NOT_UPLOADED in call(Caller(address), data=["What?", [as_file(path)]])[1]["error"]
        assert curl.post("gradio_api/upload", json={}).status_code == 400
        assert curl.post("gradio_api/call/ask", json={"data": 1}).status_code == 400
        assert curl.post("gradio_api/call/pick", json={"data": ["two"]}).status_code == 404
        page_event = {"fn_index": Caller(address).events()["pick"]["id"], "data": ["two"], "session_hash": "a"}
        assert "needs its cookie" in curl.post("gradio_api/queue/join", json=page_event).text


def test_a_stranger_who_knows_an_events_id_can_neither_read_nor_cancel_it(hosted):
    address, app, script = hosted
    me, stranger = Caller(address), Caller(address)
    event = me.post("gradio_api/call/ask", json={"data": ["What?"]}).json()["event_id"]
    [turn] = until(lambda: app.runner.turns)
    assert stranger.get(f"gradio_api/call/ask/{event}").status_code == 404
    stranger.post("gradio_api/cancel", json={"event_id": event, "session_hash": event, "fn_index": 0})
    with me.stream("GET", f"gradio_api/call/ask/{event}") as stream:
        lines = stream.iter_lines()
        for written in ("One", " two"):  # each is sent after a look at what has been cancelled
            script.write(written)
            assert any(written in line for line in lines)
        script.write(None)
        assert "event: complete" in list(lines)
    assert turn.reply.status == "stop"


def test_cancelling_stops_that_call_and_no_other(hosted):
    address, app, script = hosted
    me = Asker(address)
    first = me.start("First?")
    script.write("Going")
    until(lambda: "Going" in first.outputs())
    second = me.start("Second?")
    stopped, _ = until(lambda: len(app.runner.turns) == 2 and app.runner.turns)
    first.cancel()
    stopped.released.result(60)
    script.reply("Done.")
    assert (stopped.reply.status, second.result(60)) == ("stopped", "Done.")


def test_hanging_up_stops_a_silent_model(scripted):
    address, app, _ = scripted()
    me = Caller(address)
    me.join(me.events()["ask"], "session", "What?", [])
    [turn] = until(lambda: app.runner.turns)
    listening = me.listen("session")
    next(listening)
    listening.close()
    turn.released.result(60)
    assert turn.reply.status == "stopped"


def test_with_a_login_the_client_needs_it_and_asks_as_that_user(scripted, tmp_path):
    passwords.add(tmp_path / "users", "ann", "a long pässword")
    address, _, script = scripted(auth_file=tmp_path / "users")
    for auth in (None, ("ann", "a guess")):
        with pytest.raises(AuthenticationError):
            Asker(address, auth=auth)
    for route in ("upload", "call/ask", "call/v2/ask", "queue/join"):
        assert httpx.post(f"{address}gradio_api/{route}", json={"data": ["What?"]}).status_code == 401
    script.reply("A cat.")
    assert Asker(address, auth=("ann", "a long pässword")).ask("What?", CAT) == "A cat."
    assert script.asked[-1][1].owner == "user:ann"
    with httpx.Client(base_url=address, timeout=60) as curl:
        curl.post("login", data={"username": "ann", "password": "a long pässword"})
        script.reply("Hello.")
        assert call(curl, data=["Hi"]) == ("complete", ["Hello."])
