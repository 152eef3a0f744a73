"""Each variant of the CPU's kernels against torch. One that this processor lacks runs on stand-in instructions."""

import math
import subprocess

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from backends.local.cpu import between, int8, kernels
from tests.support.files import ROOT, picture, user
from tests.support.running import assert_same_logits, counting_steps, loaded, uncached

pytestmark = pytest.mark.skipif(bool(kernels.unavailable_reason()), reason="needs the int8 kernels")


@pytest.fixture(scope="module", params=kernels.VARIANTS)
def variant(request):
    name = request.param
    flags = kernels.flags_of(name)
    if name not in kernels.usable_variants():
        emulated = [f"-DEMULATE_{feature}" for feature in kernels.VARIANTS[name]]
        flags = ["-O1", "-Wno-psabi", "-include", str(ROOT / "tests/support/emulated.h"), *emulated]
    library = kernels.load(name, flags)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "library", lambda: library)
        yield name


@pytest.mark.parametrize(
    ("name", "register", "instruction"),
    [("AVX-512 VNNI", "zmm", "vpdpwssd"), ("AVX-512", "zmm", "vpmaddwd"), ("AVX-VNNI", "ymm", "vpdpwssd")],
)
def test_a_variant_compiles_to_its_own_instructions(name, register, instruction):
    command = ["gcc", "-O1", "-mavx2", "-mfma", *kernels.flags_of(name), "-S", "-o", "-"]
    assembly = subprocess.check_output([*command, ROOT / "backends/local/cpu/linear.c"], text=True)
    products = [line for line in assembly.splitlines() if "vpdpwssd" in line or "vpmaddwd" in line]
    assert products
    assert all(instruction in line and register in line for line in products)


@settings(max_examples=60)
@given(st.integers(0, 70), st.integers(1, 200), st.integers(1, 70), st.booleans(), st.sampled_from([0, 1e-3, 1, 1e4]))
def test_the_kernel_multiplies_any_shape(variant, rows, inputs, outputs, bias, size):
    torch.manual_seed(0)
    source, x = torch.nn.Linear(inputs, outputs, bias), torch.randn(inputs, rows).T[None] * size
    layer = int8.Int8Linear(source)
    assert (layer.weight - source.weight).abs().max() <= source.weight.abs().max() / 253
    want = torch.nn.functional.linear(x, layer.weight, source.bias)
    torch.testing.assert_close(layer(x), want, atol=3e-4 * size + 1e-6, rtol=1e-5)


def test_the_largest_products_do_not_overflow(variant):
    source = torch.nn.Linear(4096, 16, bias=False)
    torch.nn.init.constant_(source.weight, -1)
    assert int8.Int8Linear(source)(torch.ones(7, 4096)).allclose(torch.tensor(-4096.0))


@settings(max_examples=60)
@given(
    queries=st.integers(1, 200),
    earlier=st.integers(0, 150),
    group=st.integers(1, 3),
    head=st.sampled_from([4, 16, 64, 72, 7]),
    masking=st.sampled_from(["none", "causal", "cached", "window", "padded", "added"]),
    size=st.sampled_from([1, 30]),
)
def test_attention_is_torchs_under_any_mask(variant, queries, earlier, group, head, masking, size):
    torch.manual_seed(0)
    keys = queries + earlier
    query = size * torch.randn(2, queries, 2 * group, head).transpose(1, 2)
    key, value = torch.randn(2, 2, 2, keys + 9, head)[..., :keys, :]
    cached = torch.ones(1, 1, queries, keys).tril(earlier).bool()
    padded = (torch.arange(keys) <= keys // 2).expand_as(cached)
    masks = {"cached": cached, "window": cached.triu(earlier - 20), "padded": padded, "added": cached.float()}
    module = torch.nn.Module()
    module.uses_kernels, module.is_causal, module.num_key_value_groups = True, masking == "causal", group
    arguments = (module, query, key, value, masks.get(masking))
    got, want = (attend(*arguments)[0] for attend in (between._attention_forward, between.sdpa_attention_forward))
    torch.testing.assert_close(got, want, atol=2e-5 * size, rtol=0)


def test_a_nan_in_a_key_is_not_hidden(variant):
    query, key, value = torch.randn(3, 1, 1, 40, 8)
    key[0, 0, 30] = math.nan
    out = between.attention(query, key, value, torch.arange(1, 41).int(), 1)
    assert out.isnan().flatten(2).any(-1)[0].tolist() == [False] * 30 + [True] * 10


def test_the_activation_is_torchs(variant):
    x = torch.cat([torch.linspace(-30, 30, 5001), torch.tensor([-1e30, 1e30, math.nan])])
    want = functional.gelu(x.double(), approximate="tanh").float()
    torch.testing.assert_close(between._Gelu()(x), want, equal_nan=True, atol=1e-6, rtol=1e-5)


def test_a_model_answers_on_the_kernels_as_it_does_on_torch(variant, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    backend, attended, attention = loaded(tiny("smolvlm"), precision="auto"), set(), between.attention
    assert (backend.memory.kernels, backend.decoding) == ("everywhere", "one fused int8 step")
    monkeypatch.setattr(between, "attention", lambda *more: attended.add(more[3].unique().numel()) or attention(*more))
    chat, options = [user(picture(tmp_path, (320, 240), 0), "What?")], {"max_tokens": 24, "logit_bias": ((70, 100),)}
    with counting_steps(backend) as fed:
        got = uncached(backend, chat, **options)
    assert (max(fed) > 1, min(attended) == 1, max(attended) > 1) == (True, True, True)  # guesses, tower, prefill
    backend.runner.decoder = None
    monkeypatch.setattr(between, "_fits", lambda *_: False)
    assert_same_logits(got.logprobs, uncached(backend, chat, **options).logprobs, 2e-3)
