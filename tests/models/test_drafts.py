"""Guessing several tokens a step changes no reply. test_contract.py holds each family's step to its logits."""

import json
import random
from contextlib import contextmanager

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from backends.local.cpu import kernels
from backends.local.decoding import graph
from backends.local.decoding.drafts import Lookup
from tests.support.files import assistant, media, user
from tests.support.running import answer, assert_same_logits, counting_steps, loaded, scripted, uncached

TEXT = "The ferry left at nine, and the ferry came back at ten with forty crates."
CHAT = [user(f"Copy this: {TEXT}")]
SCHEMA = json.dumps(
    {
        "type": "object",
        "properties": {"is_paid_in_full": {"type": "boolean"}, "has_a_signature": {"type": "boolean"}},
        "required": ["is_paid_in_full", "has_a_signature"],
        "additionalProperties": False,
    }
)
FEW_TOKENS = ((70, 12), (71, 12))
"""A logit bias under which a random model repeats itself, but not always."""


def steps_to_write(reply, sources):
    """Returns the counts of steps and of wrong guesses."""
    lookup, guesses, steps, wasted = Lookup(sources), [], 0, 0
    for token in reply:
        lookup.add(token)
        if guesses[:1] == [token]:
            del guesses[0]
        else:
            steps, wasted, guesses = steps + 1, wasted + len(guesses), lookup.guesses(5)
    return steps, wasted


def test_guesses_stop_while_they_fail_and_begin_again_when_the_reply_copies():
    chance = random.Random(0)
    page = [chance.randrange(10, 5000) for _ in range(600)]
    noise = [chance.randrange(4) for _ in range(2000)]  # it is full of matches that lead nowhere
    assert steps_to_write(page, page)[0] < len(page) / 5.5
    steps, wasted = steps_to_write(noise, page)
    assert wasted < len(noise) / 50
    assert steps_to_write(noise + page, page)[0] - steps < len(page) / 5


@given(st.lists(st.integers(-1, 3)), st.lists(st.integers(0, 3)), st.integers(1, 7))
def test_guesses_keep_to_their_room_and_never_cross_a_gap(sources, reply, room):
    lookup = Lookup(sources)
    for token in reply:
        lookup.add(token)
        guesses = lookup.guesses(room)
        assert len(guesses) <= room
        assert set(guesses) <= {0, 1, 2, 3}


@pytest.fixture(scope="module", params=[{"precision": "int8"}, {"decoding": "graph"}], ids=["fused", "graph"])
def backend(request, tiny):
    if "precision" in request.param and kernels.unavailable_reason():
        pytest.skip(kernels.unavailable_reason())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # the tolerances are for fp32
        return loaded(tiny("qwen3_vl"), context=256, **request.param)


@contextmanager
def no_guesses(backend):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend.runner.decoder, "width", 1)
        yield


@pytest.mark.parametrize(
    "options",
    [
        {"logit_bias": ((70, 100),)},
        {"logit_bias": ((70, 14), (71, 11)), "temperature": 1, "seed": 3},
        {"logit_bias": FEW_TOKENS, "frequency_penalty": 0.05, "repetition_penalty": 1.3},
        {"logit_bias": ((70, 100),), "max_tokens": 1000},  # to the end of the context
        {"json_schema": SCHEMA},
    ],
    ids=["greedy", "sampled", "penalised", "context", "schema"],
)
def test_a_reply_and_its_log_probabilities_are_those_without_guesses(backend, options):
    options = {"max_tokens": 70} | options
    with counting_steps(backend) as fed:
        got = uncached(backend, CHAT, **options)
    with no_guesses(backend):
        want = uncached(backend, CHAT, **options)
    assert len(fed) < len(got.tokens) - 1
    assert (got.tokens, got.reply.text, got.reply.usage) == (want.tokens, want.reply.text, want.reply.usage)
    assert_same_logits(got.logprobs, want.logprobs, 0 if "fused" in backend.decoding else 2e-4)


def test_a_stop_string_among_right_guesses_ends_the_reply_and_leaves_a_true_cache(backend):
    with scripted(backend, backend.family.codec.encode(f" {TEXT}")), counting_steps(backend) as fed:
        first = uncached(backend, CHAT, max_tokens=99, stop=("forty",))
    assert (first.reply.text.strip(), fed[-1] > 1) == (TEXT.partition(" forty")[0], True)
    chat = [*CHAT, assistant(first.reply.text), user("Go on.")]
    got = answer(backend, chat)
    assert got.reply.usage.cached_tokens > 0
    assert_same_logits(got.logprobs, uncached(backend, chat).logprobs, 2e-3)


def test_a_stop_string_ends_the_stock_loop_at_the_same_token(backend, monkeypatch):
    with scripted(backend, backend.family.codec.encode(f" {TEXT}")):
        got = uncached(backend, CHAT, max_tokens=99, stop=("forty",))
        monkeypatch.setattr(backend.runner, "decoder", None)
        want = uncached(backend, CHAT, max_tokens=99, stop=("forty",))
    assert (got.tokens, got.reply.usage) == (want.tokens, want.reply.usage)


def test_an_ocr_models_reply_is_guessed_from_the_text_layer_that_it_is_not_shown(tiny, book):
    backend = loaded(tiny("got_ocr2"), decoding="graph")
    chat = [user(media(book, pages="87"))]
    [plan] = backend.planner.plan(chat[0])
    words = backend.family.codec.encode(plan.withheld_text)[:40]
    with scripted(backend, words), counting_steps(backend) as fed:
        reply = answer(backend, chat, max_tokens=len(words)).reply
    assert reply.text
    assert reply.text not in reply.prompt
    assert len(fed) < len(words) / 3


def test_a_graph_that_cannot_rewind_writes_one_token_a_step(tiny, monkeypatch, caplog):
    call = graph._Buffers.__call__
    monkeypatch.setattr(graph._Buffers, "__call__", lambda self, tokens, slot, at: call(self, tokens, self._next, at))
    backend = loaded(tiny("smolvlm"), decoding="graph")
    assert (backend.decoding, backend.runner.decoder.width) == ("static steps", 1)
    assert "one token a step" in caplog.text
