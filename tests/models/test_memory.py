"""The memory plan: as a table over real sizes, and against what a run really holds."""

import math
from collections import Counter
from dataclasses import replace
from functools import cache

import pytest
import torch
from accelerate.utils import check_device_map
from hypothesis import given
from hypothesis import strategies as st

from backends.local.cpu import kernels
from backends.local.cpu.int8 import Int8Linear
from backends.local.devices.hardware import Hardware
from backends.local.loading import loader, suggestions, whisper_size
from backends.local.loading.footprint import model_class, survey
from backends.local.loading.memory import RESERVE, Wishes, plan_memory
from backends.local.loading.preflight import LocalSettings
from messages.errors import ModelError
from messages.options import REPLY_TOKENS, WHISPER, Options
from settings.server import ServerSettings
from tests.support import full_size, hub
from tests.support.allocations import Allocations, as_on_a_gpu, heavy_use, planned_for_tensors
from tests.support.cards import cards, plug_in
from tests.support.files import INPUTS, assistant, media, picture, user, write_pdf
from tests.support.running import answer, assert_same_logits, loaded, opened, uncached
from turns.catalogue import Catalogue
from turns.fitting import room
from turns.loaded_models import LoadedModels
from turns.workers import Workers

DEFAULTS = Wishes(graphs=True, whisper_bytes=whisper_size.gpu_bytes(WHISPER))
CARDS = [(6,), (8,), (12,), (16,), (24,), (80,), (16, 8), (6, 16), (8, 6)]
# For each of CARDS: the precision, the context in units of 1,024 tokens, and "+" if it spans both cards.
TABLE = {
    "Qwen3-VL-2B": "nf4:8 bf16:8 bf16:28 bf16:32 bf16:32 bf16:32 bf16:32 bf16:32 bf16:8",
    "Qwen3-VL-4B": "nf4:3 nf4:8 nf4:23 bf16:20 bf16:32 bf16:32 bf16:20 bf16:20 bf16:9+",
    "Qwen3-VL-8B": "no no nf4:9 nf4:21 bf16:18 bf16:32 bf16:15+ bf16:8+ nf4:12+",
    "Ovis2.5-2B": "nf4:5 nf4:13 bf16:22 bf16:32 bf16:32 bf16:32 bf16:32 bf16:32 bf16:24+",
    "Ovis2.5-9B": "no no nf4:6 nf4:17 bf16:13 bf16:32 bf16:9+ nf4:17 nf4:7+",
}


@pytest.fixture(scope="module")
def full(tiny, tmp_path_factory):
    """The folder of a published model's config, by name."""
    root = tmp_path_factory.mktemp("full")
    return cache(lambda name: full_size.write(name, tiny(full_size.family_of(name)), root / name))


@pytest.fixture(scope="module")
def surveyed(full):
    return cache(lambda name: survey(opened(full(name)).family))


def summary(plan):
    return f"{plan.precision}:{plan.context // 1024}{'+' * (len(plan.layers) > 1)}" if plan.fits else "no"


@pytest.mark.parametrize(
    ("name", "parameters", "token_bytes"),
    [("Qwen3-VL-2B", 2.128, 114_688), ("Qwen3-VL-8B", 8.767, 147_456), ("Ovis2.5-9B", 9.175, 147_456)],
)
def test_the_sizes_are_those_of_the_published_models(name, parameters, token_bytes, surveyed):
    model = surveyed(name).footprint
    assert round((model.linear + model.other) / 1e9, 3) == parameters
    assert plan_memory(model, cards(80), DEFAULTS).token_bytes == token_bytes


@pytest.mark.parametrize("name", TABLE)
def test_each_card_gets_the_precision_and_context_in_the_table(name, surveyed):
    plans = [plan_memory(surveyed(name).footprint, cards(*sizes), DEFAULTS) for sizes in CARDS]
    assert list(map(summary, plans)) == TABLE[name].split()


@pytest.mark.parametrize("sizes", CARDS, ids=str)
@pytest.mark.parametrize("name", TABLE)
def test_each_card_holds_its_weights_and_the_keys_of_a_full_context(name, sizes, full, surveyed):
    """Added up from the model's own tensors, by where `from_pretrained` is told to put them."""
    found, machine, family = surveyed(name), cards(*sizes), opened(full(name)).family
    if not (plan := plan_memory(found.footprint, machine, DEFAULTS)).fits:
        assert sum(plan.peak.values()) > max(machine.free.values())
        return
    with torch.device("meta"):
        model = model_class(family)(family.config)
    places, held = loader.device_map(found, plan), Counter()
    check_device_map(model, places)
    for path, weight in model.named_parameters():
        device = places.get("") or next(one for prefix, one in places.items() if path.startswith(f"{prefix}."))
        is_packed = plan.precision == "nf4" and path.startswith(found.layers) and weight.ndim == 2
        held[device] += weight.numel() * (0.5625 if is_packed else 2)
        if path.startswith(found.layers) and path.endswith(("k_proj.weight", "v_proj.weight")):
            held[device] += (plan.context + plan.graph_slots) * len(weight) * 2
    assert set(places.values()) <= set(machine.free)
    assert all(held[device] + RESERVE["cuda"] < plan.peak[device] <= machine.free[device] for device in held)
    assert plan.prefix_bytes >= plan.context * plan.token_bytes
    assert (plan.graph_tokens >= plan.context // 4) == (len(plan.layers) == 1)


@pytest.mark.parametrize(("name", "size"), [("Qwen3-VL-4B", 6), ("Qwen3-VL-8B", 12), ("Ovis2.5-2B", 6)])
def test_what_the_default_budgets_admit_leaves_room_for_a_reply_and_a_follow_up(
    name, size, full, tmp_path, monkeypatch
):
    plug_in(monkeypatch, ("A card", (8, 6), size))
    backend = opened(full(name), device="cuda", precision="auto", whisper=WHISPER)
    context, photo = backend.capabilities.context, media(INPUTS / "photo-8000x6000.jpg")
    book = media(write_pdf(tmp_path / "book.pdf", [["A line"] * 9] * 99))
    assert context == backend.memory.context < 10_000
    for parts in ([book], [media(INPUTS / "thirty-minutes.mp4")], [photo], [photo, photo]):
        reply = "a" * min(REPLY_TOKENS // 2, context // 8)  # this tokenizer takes a byte at a time
        chat = [user(*parts, "What is this?"), assistant(reply), user("Go on.")]
        assert context // 8 < backend.render(chat, Options()).tokens <= room(backend, Options())


@given(st.sampled_from(list(suggestions.SUGGESTED)), st.lists(st.floats(1, 100), min_size=1, max_size=4), st.booleans())
def test_no_plan_overfills_a_card_or_loses_a_layer(name, sizes, bf16):
    model, machine = suggestions.SUGGESTED[name], cards(*sizes, bf16=bf16)
    plan = plan_memory(model, machine, DEFAULTS)
    assert sum(plan.layers.values()) == model.text.layers
    assert machine.has_room(plan.peak) == plan.fits
    assert plan.precision in ("bf16" if bf16 else "fp16", "nf4")


@pytest.mark.parametrize(
    ("machine", "size", "precision"),
    [
        (cards(24), "8B", "bf16"),
        (cards(12, 12), "8B", "bf16"),
        (cards(32, bf16=False), "8B", "fp16"),
        (cards(15, bf16=False), "8B", "nf4"),
        (cards(8), "4B", "nf4"),
        (cards(6), "2B", "nf4"),
        (Hardware("mps", {"mps": "the Apple GPU"}, {"mps": 16 * 10**9}, True), "4B", "bf16"),
    ],
)
def test_the_default_model_is_the_largest_that_has_a_good_context(machine, size, precision):
    model, why = suggestions.default_model(machine, DEFAULTS)
    assert (model, f"in {precision}" in why) == (f"Qwen/Qwen3-VL-{size}-Instruct", True)


def test_a_cpu_gets_the_small_model_in_what_it_runs_fastest():
    old, new = (Hardware("cpu", {"cpu": "the CPU"}, {"cpu": 10**11}, bf16) for bf16 in (False, True))
    assert {suggestions.default_model(one, DEFAULTS)[0] for one in (old, cards(2))} == {suggestions.CPU_MODEL}
    model = suggestions.GPU_MODELS["Qwen/Qwen3-VL-8B-Instruct"]
    assert [plan_memory(model, one, Wishes()).precision for one in (old, new)] == ["fp32", "bf16"]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.real] * ("Smol" in name)) for name in suggestions.SUGGESTED]
)
def test_the_suggested_models_sizes_are_what_their_configs_give(name, surveyed):
    written = suggestions.SUGGESTED[name]
    found = opened(name).footprint if "Smol" in name else surveyed(name[5:].removesuffix("-Instruct")).footprint
    counts = {field: getattr(found, field) for field in ("linear", "other", "in_layers")}
    assert all(math.isclose(getattr(written, field), count, rel_tol=1e-3) for field, count in counts.items())
    assert replace(written, **counts) == found


@pytest.mark.skipif(bool(kernels.unavailable_reason()), reason="needs the int8 kernels")
@pytest.mark.parametrize("has_bf16", [False, True])
@pytest.mark.parametrize("name", ["smolvlm", "qwen3_vl", "qwen3_vl_moe", "gemma3"])
def test_a_cpus_plan_counts_packed_weights_and_has_room_for_them(tiny, monkeypatch, name, has_bf16):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    backend = loaded(tiny(name), precision="auto", decoding="eager")
    model = backend.runner.model
    packed = [one for one in model.modules() if isinstance(one, Int8Linear)]
    held = sum(one.nbytes for one in model.parameters())
    held += sum(one.in_features * one.out_features for one in packed) * 17 / 16
    floats = plan_memory(backend.footprint, LocalSettings(device="cpu").machine(), Wishes())
    assert held <= backend.memory.weights["cpu"] * 1.01
    assert backend.memory.weights["cpu"] - backend.footprint.head * 17 / 16 < floats.weights["cpu"]


def test_settings_bend_the_plan_and_what_cannot_be_had_is_said():
    model, machine = suggestions.GPU_MODELS["Qwen/Qwen3-VL-8B-Instruct"], cards(24)
    longer = plan_memory(model, machine, replace(DEFAULTS, context=32768))
    assert (longer.precision, longer.context, longer.warnings) == ("nf4", 32768, ())
    forced = plan_memory(model, machine, replace(DEFAULTS, context=32768, precision="bf16"))
    assert (forced.context, forced.budget.document < 16384) == (32768, True)
    assert "tokens of --context 32768 are sure to fit" in forced.warnings[0]
    greedy = plan_memory(model, machine, replace(DEFAULTS, cache_bytes=10**11))
    assert (machine.has_room(greedy.peak), "--cache-mb" in greedy.warnings[0]) == (True, True)


@pytest.mark.parametrize(
    ("size", "precision", "words"),
    [(12, "bf16", r"needs 18.8 GB in bf16.*12.3 GB.*--precision nf4"), (6, "auto", "in nf4.*a smaller model")],
)
def test_a_model_too_large_is_refused_before_its_download(size, precision, words, full, web, tmp_path, monkeypatch):
    plug_in(monkeypatch, ("A card", (8, 6), size))
    hub.point_at(web, monkeypatch, tmp_path)
    (full("Qwen3-VL-8B") / "model.safetensors").write_bytes(b"17 GB")
    downloaded = hub.publish(web, "owner/model", full("Qwen3-VL-8B"))
    backend = opened("owner/model", device="cuda", precision=precision)
    assert backend.render([user("A dry run needs no memory.")], Options()).tokens
    with pytest.raises(ModelError, match=words):
        backend.fetch(print)
    assert downloaded() == []


def test_a_larger_whisper_takes_its_memory_out_of_the_plan(tmp_path):
    (tmp_path / "config.json").write_text('{"d_model": 1280, "encoder_layers": 32, "decoder_layers": 32}')
    assert whisper_size.gpu_bytes("off") == 0
    assert 2 * 74e6 < whisper_size.gpu_bytes(WHISPER) < 2 * 1550e6 < whisper_size.gpu_bytes(str(tmp_path)) < 4.5e9


@pytest.mark.parametrize("family", ["qwen3_vl_wide", "qwen3_5_wide"])
def test_a_run_stays_within_its_plan_and_every_follow_up_is_cached(family, tiny, tmp_path):
    allocations = Allocations(skip_products=True)
    with as_on_a_gpu(tiny(family), RESERVE["cuda"] + 500_000_000, allocations, precision="fp32") as backend:
        assert 2048 <= backend.capabilities.context < 8192
        for first, follow_up in heavy_use(backend, tmp_path):
            assert follow_up.cached_tokens > first.prompt_tokens - 40 > 500
    assert planned_for_tensors(backend.memory) / 2 < allocations.peak <= planned_for_tensors(backend.memory)


def test_the_newest_conversation_stays_cached_however_small_the_cache(tiny, tmp_path):
    backend = loaded(tiny("smolvlm"), cache_mb=0.001)
    chat = [user(picture(tmp_path, (64, 64), 0), "What is this?")]
    first, edited = answer(backend, chat).reply, [user(chat[0].parts[0], "What else?")]
    assert answer(backend, chat).reply.usage.cached_tokens == first.usage.prompt_tokens - 1
    got = answer(backend, edited)
    assert got.reply.usage.cached_tokens > first.seen[0].tokens
    assert_same_logits(got.logprobs, uncached(backend, edited).logprobs)
    none = loaded(tiny("smolvlm"), cache_mb=0)
    assert [answer(none, chat).reply.usage.cached_tokens for _ in range(2)] == [0, 0]


def test_older_conversations_give_way_when_the_cache_is_full(tiny, tmp_path):
    backend = loaded(tiny("smolvlm"), cache_mb=0.5)
    chats = [[user(picture(tmp_path, (64, 64), seed), "What?")] for seed in range(6)]
    for chat in chats:
        answer(backend, chat)
    recent, oldest = (answer(backend, chat).reply.usage for chat in (chats[-2], chats[0]))
    assert recent.cached_tokens == recent.prompt_tokens - 1
    assert oldest.cached_tokens < 20


@pytest.mark.parametrize(
    ("name", "sizes", "fits"),
    [
        ("Qwen3-VL-2B", [24], True),
        ("Qwen3-VL-8B", [24], False),
        ("Qwen3-VL-8B", [80], True),
        ("Qwen3-VL-8B", [48, 48], True),
    ],
)
def test_two_models_stay_loaded_only_if_neither_runs_the_worse_for_it(name, sizes, fits, full, monkeypatch):
    plug_in(monkeypatch, *(("A card", (8, 6), size) for size in sizes))
    first, second = (opened(full(name), device="cuda", precision="auto") for _ in range(2))
    assert second.fits([first]) == fits


@pytest.mark.parametrize(("memory_mb", "cached"), [(8000, True), (1900, False)])
def test_a_compared_model_gives_up_its_caches_if_there_is_no_room_for_both(memory_mb, cached, tiny):
    catalogue = Catalogue(settings := ServerSettings(device="cpu", memory_mb=memory_mb, cache_mb=99))
    models, chat = LoadedModels(settings, catalogue, Workers()), [user("A question.")]
    first, second = str(tiny("smolvlm")), str(tiny("janus"))
    for name, other in ((first, second), (second, first), (first, second)):
        models.fetch(name)
        models.load(name, keep_loaded=other)
        usage = answer(catalogue.open(name), chat).reply.usage
    assert (catalogue.open(second).runner is not None, usage.cached_tokens > 0) == (True, cached)
