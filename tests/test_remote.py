"""--remote: against `transformers serve` with real weights, and against a scripted engine for its failures."""

import base64
import io
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path

import httpx
import pytest
from PIL import Image

from backends.remote import backend as remote_backend
from backends.remote.engine import Engine
from cli.assembly import Services
from messages.errors import PeekError
from messages.options import Options
from settings.reading import read_settings
from tests.support.client import client, image, question, streamed_text
from tests.support.files import EXAMPLES, INPUTS, SMALL_MODEL, noise, user, write_sound
from tests.support.server import PEEKCHAT, free_port, serve_here, serving
from tests.support.visitor import Visitor
from tests.support.waiting import until
from tests.support.web import mock_server
from turns.catalogue import Catalogue

CAT, ROUTE = EXAMPLES / "cat.jpg", "/v1/chat/completions"


def says(*steps):
    return lambda it: it.chunks(*steps)


def refuses(status, message):
    return lambda it: it.answer({"error": {"message": message, "code": status}}, status)


def pings(it):
    for _ in range(50):
        it.wfile.write(b": ping\n\n")
        time.sleep(0.1)


@pytest.fixture
def engine(web, monkeypatch):
    monkeypatch.setattr(remote_backend, "_PAUSES", (0.01, 0.01))
    web.routes["/v1/models"] = lambda it: it.answer(
        {"data": [{"id": "one", "owned_by": "vllm"}, {"id": "two", "owned_by": "llamacpp"}]}
    )
    web.asked = lambda: [one.body for one in web.requests if one.path == ROUTE]
    return web


@pytest.fixture
def visitor(engine, tmp_path):
    def started(asks="one", **options):
        settings = read_settings({"data_dir": tmp_path, "remote": engine.url} | options)
        me = Visitor(Services(settings, Catalogue(settings)))
        me.asking = replace(me.asking, model=asks)
        return me

    return started


def ask(visitor, *parts):
    visitor.send(*parts)
    return visitor.finished()


def test_files_are_sent_upright_sized_and_sampled_and_torch_is_not_imported(engine, monkeypatch):
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}
    engine.routes[ROUTE] = says("<think>Hm</th", "ink>Yes", ".", None, {"choices": [], "usage": usage})
    monkeypatch.setenv("OPENAI_API_KEY", "for another service")
    asking = ["ask", INPUTS / "exif-6.jpg", "and", INPUTS / "fps-60.mp4", "--frames", "2", "--max-pixels", "10000"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", PEEKCHAT[1], *asking, "--json", "--remote", engine.url],
        capture_output=True,
        text=True,
        check=True,
    )
    assert not {"torch", "transformers"} & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    found = json.loads(done.stdout)
    assert (found["model"], found["reasoning"], found["text"]) == ("one", "Hm", "Yes.")
    assert found["usage"] == usage | {"total_tokens": 11}
    assert engine.requests[-1].headers["authorization"] == "Bearer none"
    content = engine.asked()[0]["messages"][0]["content"]
    assert [part["type"][0] for part in content] == list("ititit")
    sent = Image.open(io.BytesIO(base64.b64decode(content[0]["image_url"]["url"].partition(",")[2])))
    photo = found["seen"][0]
    assert list(sent.size) == photo["shots"][0]["received"]
    assert (sent.width * sent.height <= 10000, sent.getexif()) == (True, {})
    assert sent.width / sent.height == pytest.approx(photo["width"] / photo["height"], rel=0.02)


def test_it_is_tried_again_only_before_the_first_token_and_the_partial_reply_is_kept(engine, visitor):
    me = visitor()
    engine.routes[ROUTE] = [refuses(429, "Full"), says(), says("Yes.", None)]
    assert ask(me, "Hi").text == "Yes."
    engine.routes[ROUTE] = [says("Half a"), says("again", None)]
    reply = ask(me, "More")
    assert (reply.status, reply.text, len(engine.asked())) == ("failed", "Half a", 4)
    assert "ended its stream before" in reply.error


@pytest.mark.parametrize(
    ("behaviour", "words", "tries"),
    [
        (refuses(503, "Loading model"), "overloaded or still loading", 3),
        (refuses(401, "No"), "--remote-key", 1),
        (refuses(400, "This model's maximum context length is 8 tokens."), "does not fit the engine's context", 1),
        (refuses(400, "the request exceeds the available context size"), "does not fit the engine's context", 1),
        (refuses(400, "At most 1 image(s) may be provided in one prompt."), "--limit-mm-per-prompt", 1),
        (refuses(400, "Input length (9 tokens) exceeds the maximum allowed length (8 tokens)."), "does not fit", 1),
        (refuses(400, "Image count 3 exceeds limit 2 per request."), "at most 2 image(s)", 1),
        (refuses(500, "image input is not supported"), "refused the request: image input", 1),
        (says({"error": {"message": "CUDA error"}}), "failed: CUDA error", 1),
        (lambda it: (it.chunks(), it.wfile.write(b"data: <html>\n\n")), "not the OpenAI protocol", 1),
        (lambda it: it.await_hang_up(), "said nothing for 1 s", 1),
        (lambda it: (it.chunks("A"), it.await_hang_up()), "said nothing for 1 s", 1),
        (lambda it: (it.chunks("A"), pings(it)), "said nothing for 1 s", 1),
        (lambda it: None, "dropped the connection", 3),
    ],
)
def test_each_failure_is_explained(engine, visitor, behaviour, words, tries):
    engine.routes[ROUTE] = behaviour
    assert words in ask(visitor(remote_timeout=1 if "nothing" in words else 60), "Hi").error
    assert len(engine.asked()) == tries


def test_the_timeout_starts_again_with_each_chunk(engine, visitor):
    engine.routes[ROUTE] = lambda it: ([(it.chunks("a"), time.sleep(0.25)) for _ in range(10)], it.chunks(None))
    assert ask(visitor(remote_timeout=2), "Hi").text == "a" * 10


@pytest.mark.parametrize("reason", ["abort", "content_filter"])
def test_a_reply_that_the_engine_breaks_off_is_a_failure_and_is_kept(engine, visitor, reason):
    engine.routes[ROUTE] = says("Half a", {"choices": [{"delta": {}, "finish_reason": reason}]})
    reply = ask(visitor(), "Hi")
    assert (reply.status, reply.text, reason in reply.error, len(engine.asked())) == ("failed", "Half a", True, 1)


@pytest.mark.parametrize(("text", "notices"), [("", 1), (" \n", 1), ("No.", 0)])
def test_an_empty_reply_has_a_notice(engine, visitor, text, notices):
    engine.routes[ROUTE] = says(text, None)
    assert ask(visitor(), "Hi").notices == ("one gave an empty reply. Try again, or reword it.",) * notices


def test_a_mistral_tokenizer_on_vllm_is_sent_no_template_arguments(engine, visitor):
    def mistral(it):
        refusal = refuses(400, "chat_template is not supported for Mistral tokenizers.")
        (refusal if "chat_template_kwargs" in it.body else says("Yes.", None))(it)

    me, engine.routes[ROUTE] = visitor(), mistral
    assert [(reply.text, reply.notices) for reply in (ask(me, "Hi"), ask(me, "Sure?"))] == [("Yes.", ())] * 2
    assert len(engine.asked()) == 3


@pytest.mark.parametrize(("top_k", "sent"), [(0, -1), (5, 5), (None, None)])
def test_no_limit_on_top_k_is_sent_as_minus_one(engine, visitor, top_k, sent):
    engine.routes[ROUTE] = says("Yes.", None)
    list(visitor().app.catalogue.open("one").stream([user("Hi")], Options(top_k=top_k)))
    assert engine.asked()[0].get("top_k") == sent


def test_a_dead_engine_is_one_line_and_no_local_model_is_fetched_in_its_place(peekchat):
    with mock_server() as gone:
        pass
    status, _, error = peekchat("ask", "Hi", "--remote", gone.url, "--model", "some/model")
    assert (status, error.count("\n")) == (2, 1)
    assert f"The engine at {gone.host} cannot be reached" in error


def test_an_engine_that_starts_late_is_picked_up(engine, visitor, monkeypatch):
    monkeypatch.setattr("turns.loaded_models._ENGINE_PAUSE", 0.02)
    listing, engine.routes["/v1/models"] = engine.routes["/v1/models"], refuses(503, "Loading")
    app = visitor().app
    models = app.models
    models.select(None)
    until(lambda: "still loading" in models.status.error)
    engine.routes["/v1/models"] = listing
    until(lambda: models.status.loaded == "one")
    assert (app.catalogue.offered, models.status.error) == (["one", "two"], "")


def lists(*names, context=None):
    return lambda it: it.answer({"data": [{"id": name, "max_model_len": context} for name in names]})


@pytest.fixture
def followed(visitor, monkeypatch):
    """Models that follow the engine, as a server's do."""
    monkeypatch.setattr("turns.loaded_models._ENGINE_PAUSE", 0.02)
    ended = threading.Event()

    def started(**options):
        app = visitor(**options).app
        models = app.models
        models.select(None)
        threading.Thread(target=models.follow_engine, args=(ended,)).start()
        until(lambda: models.health == "ready")
        return app.catalogue, models

    yield started
    ended.set()


def test_health_follows_the_engine_both_ways_and_its_new_context_is_taken(engine, followed, caplog):
    caplog.set_level("INFO", "backends")
    catalogue, models = followed()
    engine.routes["/v1/models"] = lambda it: None
    until(lambda: models.health == "failed")
    assert "dropped the connection" in models.status_of("one").error
    engine.routes["/v1/models"] = lists("one", context=1234)
    until(lambda: models.health == "ready")
    assert (models.status_of("one").error, catalogue.open("one").capabilities.context) == ("", 1234)
    assert (caplog.text.count("dropped the connection"), caplog.text.count("now serves one")) == (1, 1)


def test_an_engine_that_returns_with_another_model_is_followed_and_the_old_one_is_not_fetched(engine, followed):
    catalogue, models = followed()
    engine.routes["/v1/models"] = lists("three")
    until(lambda: models.status.loaded == "three")
    assert (catalogue.offered, models.resolve(""), models.health) == (["three"], "three", "ready")
    for attempt in (lambda: models.resolve("one"), lambda: catalogue.open("two")):
        with pytest.raises(PeekError, match=r"no longer serves \w+\. It has three"):
            attempt()


def test_a_model_that_the_operator_named_is_not_swapped_for_another(engine, followed):
    catalogue, models = followed(model=["one"])
    engine.routes["/v1/models"] = lists("three")
    until(lambda: models.health == "failed")
    assert (models.status.loaded, "no longer serves one" in models.status_of("").error) == ("one", True)
    assert "It has three" in list(catalogue.open("one").stream([user("Hi")], Options()))[-1].message


def test_an_engine_that_is_too_busy_answering_to_list_its_models_is_not_down(engine):
    connection = Engine(engine.url, "", 1)
    engine.routes |= {"/v1/models": lambda it: it.await_hang_up(), ROUTE: lambda it: (it.chunks("A"), pings(it))}
    with closing(connection.chunks({})) as chunks:
        next(chunks)
        with pytest.raises(PeekError):
            connection.refresh()
        assert connection.problem == ""
    with pytest.raises(PeekError):
        connection.refresh()
    assert "said nothing" in connection.problem


def test_stop_closes_the_stream_of_a_silent_engine(engine, visitor):
    me = visitor()
    engine.routes[ROUTE] = lambda it: (it.chunks("So far"), it.await_hang_up())
    me.send("Hi")
    until(lambda: me.branch[-1].reply.text == "So far")
    me.app.chat.stop("me", me.asking.conversation)
    until(engine.hung_up.is_set)


def test_requests_run_side_by_side_up_to_the_setting_with_caches_kept_apart(engine, visitor):
    app, may_end = visitor(remote_concurrency=3).app, threading.Event()
    engine.routes[ROUTE] = lambda it: (may_end.wait(60), it.chunks("Yes.", None))
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda owner: ask(Visitor(app, owner), "Hi").text, "abcd")
        until(lambda: (len(engine.asked()), app.models.remote_queue.waiting) == (3, 1))
        may_end.set()
    assert list(replies) == ["Yes."] * 4
    assert len({body["cache_salt"] for body in engine.asked()}) == 4


def test_the_page_drops_the_oldest_picture_when_the_engine_has_no_room(engine, visitor):
    def one_picture(it):
        too_many = json.dumps(it.body).count("data:image") > 1
        (refuses(400, "At most 1 image(s) may be provided") if too_many else says("Yes.", None))(it)

    me, engine.routes[ROUTE] = visitor(), one_picture
    ask(me, me.upload(CAT), "A cat?")
    reply = ask(me, me.upload(EXAMPLES / "coffee.jpg"), "And this?")
    assert (reply.text, reply.notices) == ("Yes.", ("The context is full, so the model no longer gets cat.jpg.",))
    assert (ask(me, "Sure?").notices, len(engine.asked())) == ((), 4)
    engine.routes[ROUTE] = refuses(400, "At most 0 image(s) may be provided")
    refused = ask(me, me.upload(CAT), "No cut can help this.")
    assert (refused.status, refused.cut, refused.notices) == ("failed", reply.cut, ())


@pytest.mark.parametrize(
    ("statuses", "tokens", "hears"),
    [([200], 25, True), ([500, 200], 25, True), ([400], 0, False), ([500], 0, False), ([200], 0, False)],
    ids=["hears", "hears after a passing fault", "refuses", "always fails", "ignores"],
)
def test_sound_goes_only_to_an_engine_that_shows_that_it_hears(engine, visitor, tmp_path, statuses, tokens, hears):
    answers = chain(statuses, repeat(statuses[-1]))

    def answer(it):
        has_sound = "input_audio" in json.dumps(it.body)
        status = next(answers) if has_sound else 200
        usage = {"usage": {"prompt_tokens": 5 + tokens * has_sound, "completion_tokens": 1}}
        (says("Yes.", None, usage) if status == 200 else refuses(status, "No audio"))(it)

    me, engine.routes[ROUTE] = visitor(), answer
    reply = ask(me, me.upload(write_sound(tmp_path / "a.wav", noise(1, 0))), "Loud?")
    assert ("input_audio" in json.dumps(engine.asked()[-1])) == hears
    assert any("--whisper" in notice for notice in reply.notices) == (not hears)


def as_ollama(engine, context, *able, **shown):
    """The answers have the form of Ollama 0.24's."""

    def running(it):
        is_loaded = any(one.path == "/api/generate" for one in engine.requests)
        it.answer({"models": [{"name": "vl:latest", "context_length": context}] * is_loaded})

    engine.routes |= {
        "/v1/models": lambda it: it.answer({"data": [{"id": "vl:latest", "owned_by": "library"}]}),
        "/api/show": lambda it: it.answer({"capabilities": ["completion", "vision", *able], **shown}),
        "/api/generate": lambda it: it.answer({"done": True, "done_reason": "load"}),
        "/api/ps": running if context else refuses(404, "Not found"),
        ROUTE: says("Yes.", None),
    }


@pytest.mark.parametrize(("said", "context"), [(32768, 32768), (None, 4096)])
def test_ollama_is_asked_for_its_context(engine, visitor, said, context):
    as_ollama(engine, said)
    assert visitor().app.catalogue.open("vl:latest").capabilities.context == context


def test_what_ollama_would_drop_in_silence_is_cut_or_refused_here(engine, visitor, tmp_path):
    as_ollama(engine, 4096)
    me = visitor("vl:latest")
    for name in ("a.png", "b.png"):
        Image.new("RGB", (3000, 3000), name == "a.png").save(tmp_path / name)
        reply = ask(me, me.upload(tmp_path / name), "What?")
    assert (reply.text, reply.notices) == ("Yes.", ("The context is full, so the model no longer gets a.png.",))
    assert [json.dumps(body).count("data:image") for body in engine.asked()] == [1, 1]
    assert "OLLAMA_CONTEXT_LENGTH" in ask(me, "word " * 4000).error
    assert len(engine.asked()) == 2


def test_frames_are_counted_as_ollama_counts_them(engine, visitor):
    as_ollama(engine, 8192, projector_info={"general.architecture": "clip"})
    me = visitor("vl:latest")
    assert ask(me, me.upload(EXAMPLES / "launch-pad.mp4"), "What?").text == "Yes."
    assert json.dumps(engine.asked()[-1]).count("data:image") == 8192 // 3 // 768


@pytest.mark.parametrize(
    ("able", "thinking", "effort"), [(["thinking"], True, "medium"), (["thinking"], False, "none"), ([], True, None)]
)
def test_ollama_is_told_to_think_only_if_the_model_can(engine, visitor, able, thinking, effort):
    as_ollama(engine, 4096, *able)
    reply = ask(visitor("vl:latest", thinking=thinking), "Hi")
    assert engine.asked()[0].get("reasoning_effort") == effort
    assert any("no thinking mode" in notice for notice in reply.notices) == (not able)


def test_a_strict_engine_an_echoed_prefill_and_an_ignored_schema(engine, visitor):
    engine.routes[ROUTE] = [refuses(422, "Unexpected fields: {'repetition_penalty'}"), says("It ", "is", " red.", None)]
    me = visitor("two", prefill="It is", repetition_penalty=1.1)
    reply = ask(me, "Colour?")
    assert (reply.text, "repetition_penalty" in reply.notices[0]) == ("It is red.", True)
    assert (engine.asked()[-1]["continue_final_message"], engine.asked()[-1]["add_generation_prompt"]) == (True, False)
    engine.routes[ROUTE] = says("[", "19.99]]", None)
    reply = ask(visitor(prefill="[", json_schema='{"items": {"items": {"multipleOf": 0.01}}}'), "Prices?")
    assert (reply.text, reply.error) == ("[[19.99]]", "")
    engine.routes[ROUTE] = says('{"n": "one"}', None)
    reply = ask(visitor(json_schema='{"properties": {"n": {"type": "integer"}}}'), "How many?")
    assert "did not enforce the JSON schema" in reply.error


@pytest.mark.real
def test_ask_batch_and_the_api_on_a_real_engine(peekchat, tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def is_up():
        assert process.poll() is None
        try:
            return httpx.get(f"{url}/health", timeout=30).is_success
        except httpx.TransportError:
            return False

    command = [Path(sys.executable).with_name("transformers"), "serve", SMALL_MODEL, "--dtype", "float32"]
    with subprocess.Popen([*command, "--device", "cpu", "--host", "127.0.0.1", "--port", str(port)]) as process:
        try:
            until(is_up, 600)
            options = ("--remote", url, "--max-tokens", 8, "--temperature", 0)
            found = json.loads(peekchat("ask", "What is the capital of France?", *options, "--json")[1])
            assert (found["model"], "Paris" in found["text"]) == (SMALL_MODEL, True)
            assert found["usage"]["prompt_tokens"] > 10
            (tmp_path / "note.txt").write_text("The password is walnut.")
            peekchat("batch", tmp_path, "--prompt", "What is the password?", "--out", tmp_path / "a.jsonl", *options)
            assert "walnut" in json.loads((tmp_path / "a.jsonl").read_text())["text"].lower()
            # The engine enlarges any picture to 13 tiles or more, so there is only this one, and it is thin.
            Image.open(CAT).crop((0, 70, 451, 180)).save(tmp_path / "strip.jpg")
            with serving(tmp_path, *options) as (address, _):
                asked = [question(image(tmp_path / "strip.jpg"), "What animal is this?")]
                chunks = client(address).chat.completions.create(model=SMALL_MODEL, messages=asked, stream=True)
                assert "cat" in streamed_text(chunks).lower()
        finally:
            process.terminate()


def test_a_lone_closing_tag_ends_reasoning_unless_the_engine_sends_that_apart_or_a_schema_holds(engine, visitor):
    engine.routes[ROUTE] = says("Hm.\n", "</think>", "\nYes.", None)
    reply = ask(visitor(), "Hi")
    assert (reply.reasoning, reply.text) == ("Hm.", "Yes.")
    engine.routes[ROUTE] = says({"choices": [{"delta": {"reasoning": "Hm."}}]}, "End:\n", "</think>", None)
    reply = ask(visitor(), "Hi")
    assert (reply.reasoning, reply.text) == ("Hm.", "End:\n</think>")
    engine.routes[ROUTE] = says('{"tag": "a', "</think>", '"}', None)
    reply = ask(visitor(json_schema='{"type": "object"}'), "Hi")
    assert (reply.status, reply.text) == ("stop", '{"tag": "a</think>"}')


def test_a_lone_closing_tag_gives_the_same_api_reply_streamed_and_whole(engine, tmp_path):
    engine.routes[ROUTE] = says("End:\n", "</think>", "\nDone.", None)
    settings = read_settings({"data_dir": tmp_path, "remote": engine.url, "port": free_port()})
    create = client(serve_here(Services(settings, Catalogue(settings)))).chat.completions.create
    asked = {"model": "one", "messages": [question("Hi")]}
    whole = create(**asked).choices[0].message.content
    assert whole == streamed_text(create(**asked, stream=True)) == "End:\n</think>\nDone."


def test_an_engine_is_asked_for_probabilities_only_while_the_page_shows_them_and_may_refuse(engine, visitor):
    entry = {"token": "7", "logprob": -0.5108, "top_logprobs": [{"token": "1", "logprob": -1.204}]}
    chunk = {"choices": [{"delta": {"content": "7"}, "logprobs": {"content": [entry]}}]}
    engine.routes[ROUTE] = [
        says("7", None),
        says(chunk, None),
        refuses(400, "Unknown field: logprobs"),
        says("7", None),
    ]
    me = visitor()
    ask(me, "Which digit?")
    me.asking = replace(me.asking, shows_confidence=True)
    ask(me, "Which digit?")
    assert me.app.branches.probabilities(me.branch[-1]) == ((0, 1, 0.6, (("1", 0.3),)),)
    assert ask(me, "Which digit?").notices == ("The engine does not take top_logprobs, so it answered without.",)
    assert [body.get("top_logprobs") for body in engine.asked()] == [None, 5, 5, None]
