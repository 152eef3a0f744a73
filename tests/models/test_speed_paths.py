"""The fast paths' edges and fallbacks. test_contract.py holds each family to their logits."""

import gc
import logging
import weakref
from functools import partial

import pytest
import torch
from PIL import Image

from backends.local.checks.select import choose
from backends.local.cpu import int8, kernels
from backends.local.decoding import graph
from backends.local.devices import threads
from tests.support.cards import plug_in
from tests.support.files import assistant, media, pattern, user, write_video
from tests.support.running import answer, assert_same_logits, loaded, uncached

needs_kernels = pytest.mark.skipif(bool(kernels.unavailable_reason()), reason="needs the int8 kernels")
CHAT = [user("Count to a hundred.")]


@needs_kernels
def test_a_processor_with_bf16_keeps_the_tower_in_bf16_and_the_language_model_in_int8(tiny, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    fast = loaded(tiny("qwen3_vl"), precision="auto")
    assert (fast.runner.model.dtype, fast.decoding) == (torch.bfloat16, "one fused int8 step")
    assert not any(isinstance(one, int8.Int8Linear) for one in fast.runner.model.model.visual.modules())
    assert not any(isinstance(one, torch.nn.Linear) for one in fast.runner.model.get_decoder().modules())
    got, want = (answer(one, CHAT, max_tokens=9, logit_bias=((70, 100),)) for one in (fast, loaded(tiny("qwen3_vl"))))
    assert 0 < (got.logprobs - want.logprobs).std() < want.logprobs.std() / 20


@needs_kernels
def test_with_no_compiler_it_runs_on_torch_and_says_why(tiny, monkeypatch, caplog):
    monkeypatch.setenv("CC", "no-such-compiler")
    for name in ("library", "unavailable_reason"):  # both remember their first answer
        monkeypatch.setattr(kernels, name, getattr(kernels, name).__wrapped__)
    backend = loaded(tiny("smolvlm"), precision="auto")
    assert "install gcc" in caplog.text
    assert backend.decoding.startswith("eager")
    assert answer(backend, CHAT).tokens


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(lambda logits: logits * 1.1, "differ from the stock loop's"), (lambda logits: logits.view(7, 7), "shape")],
)
def test_a_step_that_is_wrong_or_fails_is_not_used(tiny, monkeypatch, caplog, fault, cause):
    right = graph._logits
    monkeypatch.setattr(graph, "_logits", lambda *arguments: fault(right(*arguments)))
    with caplog.at_level(logging.WARNING):
        backend = loaded(tiny("smolvlm"), decoding="graph")
    assert (cause in backend.decoding, cause in caplog.text) == (True, True)
    assert_same_logits(answer(backend, CHAT).logprobs, answer(loaded(tiny("smolvlm")), CHAT).logprobs)


@pytest.mark.parametrize("family", ["qwen3_vl", "qwen3_5", "gemma3"])
def test_buffers_stay_within_their_bound_past_which_a_reply_goes_on_eagerly(tiny, monkeypatch, family):
    monkeypatch.setattr(graph, "MIN_SLOTS", 32)
    backend = loaded(tiny(family))
    reply = partial(uncached, backend, CHAT, max_tokens=90, logit_bias=((70, 100),))
    want = reply()
    backend.runner.decoder, _ = choose(backend.runner, "graph", 80, compiled=False)
    alive, resume = weakref.WeakSet(), graph._Buffers.resume
    monkeypatch.setattr(graph._Buffers, "resume", lambda self, *more: alive.add(self) or resume(self, *more))
    gc.disable()
    try:
        assert_same_logits(reply().logprobs, want.logprobs)
        assert [one.slots for one in alive] == [64]
    finally:
        gc.enable()
    assert list(backend.runner.decoder.kept) == [64]
    buffers = weakref.ref(backend.runner.decoder.kept[64])
    backend.unload()
    gc.collect()
    assert buffers() is None


def test_compile_traces_the_step_whole_and_never_in_mid_reply(tiny, monkeypatch):
    traced = []

    def backend(module, inputs):
        traced.append(module)
        return module.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    monkeypatch.setattr(graph, "MIN_SLOTS", 16)
    fast = loaded(tiny("qwen3_vl"), decoding="graph", compile=True)
    assert (fast.decoding, len(traced)) == ("compiled static steps", 3)
    got, want = (
        uncached(one, CHAT, max_tokens=70, logit_bias=((70, 100),)) for one in (fast, loaded(tiny("qwen3_vl")))
    )
    assert_same_logits(got.logprobs, want.logprobs)
    assert len(traced) == 3


@pytest.mark.parametrize("fault", ["raises", "is wrong"])
def test_the_plain_graphs_stay_when_compiling_fails(fault, tiny, monkeypatch, caplog):
    def compiled(step, **_):
        if fault == "raises":
            raise RuntimeError("Triton needs a C compiler")
        return lambda buffers: step(buffers) * 2

    monkeypatch.setattr(torch, "compile", compiled)
    assert loaded(tiny("qwen3_vl"), decoding="graph", compile=True).decoding == "static steps"
    assert "The compiled step of qwen3_vl is not used" in caplog.text


@pytest.mark.parametrize(
    ("capability", "dtype", "direct"),
    [((7, 5), torch.bfloat16, False), ((7, 5), torch.float16, True), ((8, 0), torch.bfloat16, True)],
)
def test_the_step_asks_for_an_fp32_product_only_where_the_card_has_one(capability, dtype, direct, monkeypatch):
    plug_in(monkeypatch, ("A card", capability, 16))
    assert graph._multiplies_into_fp32(0, dtype) == direct


def test_tiles_and_frames_that_repeat_are_encoded_once(tiny, tmp_path, monkeypatch):
    backend, encoded = loaded(tiny("smolvlm")), []
    encode = backend.family.encode
    monkeypatch.setattr(backend.family, "encode", lambda *arguments: encoded.append(1) or encode(*arguments))
    Image.new("RGB", (1024, 1024), "white").save(tmp_path / "blank.png")
    clip = write_video(tmp_path / "clip.mov", [pattern((64, 48), seed) for seed in (1, 1, 2, 1)])
    chat = [user(media(tmp_path / "blank.png"), media(clip, frames=4), "What?")]
    got = answer(backend, chat)
    assert len(encoded) == 3
    monkeypatch.setattr("backends.local.caches.features._digest", lambda item, batch: None)
    assert_same_logits(got.logprobs, uncached(backend, chat).logprobs)
    assert len(encoded) == 3 + 9


def test_a_follow_up_writes_into_the_same_buffers_and_another_chat_leaves_them_alone(tiny):
    backend, opening = loaded(tiny("smolvlm")), user("A long opening. " * 9)

    def buffers():
        return [entry.cache.layers[0].keys.data_ptr() for entry in backend.runner.prefixes._entries]

    answer(backend, [opening])
    first, chat = buffers(), [opening, assistant("Yes."), user("Go on.")]
    answer(backend, chat)
    assert buffers() == first
    answer(backend, [user("A long opening. " * 4)])
    assert buffers()[0] == first[0] != buffers()[1]
    assert_same_logits(answer(backend, chat).logprobs, uncached(backend, chat).logprobs)


@pytest.mark.parametrize(
    ("own", "files", "count"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "max 100000"}, 4),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "800000", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_threads_follow_the_containers_quota(tmp_path, monkeypatch, own, files, count):
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(32), raising=False)
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 16)
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.usable(tmp_path, tmp_path / "own") == count
