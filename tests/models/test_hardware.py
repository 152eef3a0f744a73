"""Cards and drivers that cannot be used are named at once, with the way out."""

from types import SimpleNamespace

import psutil
import pytest
import torch

from backends.local.devices import hardware
from backends.local.devices.hardware import detect
from messages.errors import BadInput
from tests.support.cards import CUDA_13, plug_in

CUDA_12_6 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
RTX_4090 = ("RTX 4090", (8, 9), 24)
TOO_OLD = "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU driver"


@pytest.fixture(autouse=True)
def fresh_warnings():
    hardware._warn_once.cache_clear()


@pytest.mark.parametrize("device", ["cuda:99", "tpu"])
def test_a_device_that_is_not_here_is_named(device):
    with pytest.raises(BadInput, match=device):
        detect(device)


@pytest.mark.parametrize(
    ("capability", "builds"),
    [((7, 5), CUDA_13), ((8, 9), CUDA_13), ((13, 0), CUDA_13), ((6, 1), CUDA_12_6), ((11, 0), ["gfx1100", "gfx942"])],
)
def test_a_card_that_torch_has_kernels_for_is_used(capability, builds, monkeypatch):
    plug_in(monkeypatch, ("A card", capability, 16), builds=builds)
    machine = detect("auto")
    assert (machine.kind, machine.problems, machine.fast_bf16) == ("cuda", (), capability >= (8, 0))


@pytest.mark.parametrize(
    ("capability", "builds", "words"),
    [
        ((7, 0), CUDA_13, "cu126"),
        ((6, 1), CUDA_13, "cu126"),
        ((3, 7), CUDA_13, "No supported torch"),
        ((12, 0), CUDA_12_6, "newer CUDA"),
    ],
)
def test_a_card_with_no_kernels_is_named_before_any_download(capability, builds, words, monkeypatch, peekchat, caplog):
    plug_in(monkeypatch, ("A card", capability, 16), builds=builds)
    monkeypatch.setattr("backends.local.downloading.snapshot_download", None)
    status, _, error = peekchat("ask", "Hi", "--device", "cuda", "--model", "Qwen/Qwen3-VL-8B-Instruct")
    assert (status, "A card (cuda:0) has compute capability" in error, words in error) == (2, True, True)
    assert (detect("auto").kind, detect("auto").kind) == ("cpu", "cpu")
    assert (caplog.text.count(words), caplog.text.count("run on the CPU")) == (1, 1)


@pytest.mark.parametrize(
    ("cuda", "error", "words"),
    [
        ("13.0", TOO_OLD, "580 or later, or install torch's cu126 build"),
        ("12.6", TOO_OLD, "(CUDA 12.6). Update the driver"),
        ("13.0", "CUDA unknown error", "CUDA cannot start (CUDA unknown error)"),
        (None, "", "built without CUDA"),
    ],
)
def test_a_driver_or_torch_that_hides_the_gpu_is_named(cuda, error, words, monkeypatch, peekchat):
    def start():
        raise RuntimeError(error)

    monkeypatch.setattr("shutil.which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", start)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert words in " ".join(peekchat("doctor")[1].split())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert detect("auto").problems == ()


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (("Busy", (8, 6), torch.AcceleratorError("CUDA error: out of memory")), "Busy (cuda:0) is full or taken"),
        (("GTX 1080", (6, 1), 8), "GTX 1080 (cuda:0) has compute capability 6.1"),
    ],
)
def test_one_unusable_gpu_does_not_stop_the_others(other, words, monkeypatch, caplog):
    plug_in(monkeypatch, other, RTX_4090)
    machine = detect("auto")
    assert (list(machine.free), machine.label, machine.fast_bf16) == (["cuda:1"], "RTX 4090", True)
    assert (words in caplog.text, "on the CPU" in caplog.text) == (True, False)
    assert detect("cuda:1").problems == ()


def test_a_mac_has_the_same_memory_whatever_is_free_at_the_moment(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *version: True)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 12 * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**9))
    assert detect("auto").free == {"mps": 12 * 10**9}
