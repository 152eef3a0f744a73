"""Downloads, and checkpoints that come quantized."""

import json
import shutil
from importlib.util import find_spec

import bitsandbytes
import pytest
import torch
from safetensors.torch import load_file, save_file

from backends.local import checkpoint
from backends.local.loading import quantization
from messages.errors import ModelError
from tests.support import hub
from tests.support.files import picture, user
from tests.support.running import answer, assert_same_logits, changed_copy, loaded, opened


@pytest.fixture
def web(web, monkeypatch, tmp_path):
    hub.point_at(web, monkeypatch, tmp_path / "cache")
    return web


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [
        (403, "GatedRepo", "gated.*hf auth login"),
        (404, "RepoNotFound", "not found"),
        (404, "RevisionNotFound", "no revision"),
    ],
)
def test_the_hub_s_refusals_are_explained(status, code, words, web):
    web.routes["/api/models/owner/model/revision/v1"] = lambda it: it.begin(status, x_error_code=code, content_length=0)
    with pytest.raises(ModelError, match=words):
        opened("owner/model@v1")


def test_a_folder_that_is_not_there_is_not_looked_for_on_the_hub(tmp_path):
    with pytest.raises(ModelError, match="There is no folder"):
        opened(tmp_path / "nothing")


@pytest.mark.parametrize("family", ["smolvlm", "ovis2"])
def test_only_the_weights_that_are_loaded_are_downloaded(family, tiny, web, tmp_path):
    folder = shutil.copytree(tiny(family), tmp_path / "model")
    needed = sorted(path.name for path in folder.glob("*.safetensors"))
    for name in ("model.fp32-00001-of-00002.safetensors", "consolidated.safetensors", "pytorch_model.bin"):
        (folder / name).write_bytes(b"another copy")
    downloaded = hub.publish(web, "owner/model", folder)
    assert answer(loaded("owner/model"), [user("Hi")]).tokens
    assert downloaded() == needed


def test_a_stalled_download_ends_when_it_is_cancelled_and_leaves_no_half_file(tiny, web, tmp_path):
    def unfinished():
        return list(tmp_path.glob("cache/*/blobs/*.incomplete"))

    def report(progress):
        if unfinished() and any(one.command == "GET" and one.path.endswith(".safetensors") for one in web.requests):
            raise InterruptedError

    hub.publish(web, "owner/model", tiny("smolvlm"), stalls=True)
    with pytest.raises(InterruptedError):
        checkpoint.find("owner/model").fetch_weights(report)
    assert (web.hung_up.wait(10), unfinished()) == (True, [])


def test_weights_that_the_disk_cannot_hold_are_refused_before_the_download(tiny, web, monkeypatch):
    downloaded = hub.publish(web, "owner/model", tiny("smolvlm"))
    found, usage = checkpoint.find("owner/model"), shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(ModelError, match=r"needs .* MB of disk, and 0\.0 MB is free"):
        found.fetch_weights(print)
    assert downloaded() == []


def test_a_model_that_is_here_starts_although_the_hub_stays_silent(tiny, web, monkeypatch, caplog):
    hub.publish(web, "owner/model", tiny("smolvlm"))
    loaded("owner/model")
    monkeypatch.setattr(checkpoint, "_CACHED_WAIT", 0.2)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 0.2)
    web.routes = dict.fromkeys([*web.routes, "/api/models/owner/other"], lambda it: it.await_hang_up())
    web.requests.clear()
    assert answer(loaded("owner/model"), [user("Hi")]).tokens
    assert (len(web.requests), "The Hub does not answer" in caplog.text) == (1, True)
    with pytest.raises(ModelError, match="the Hub cannot be reached"):
        opened("owner/other")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, r"GPTQ.*\[gptq\]"),
        ({"quantization_config": {"quant_method": "awq"}}, r"AWQ.*\[gptq\]"),
        ({"quantization_config": {"quant_method": "exl3"}}, "EXL3, which transformers cannot load.*unquantized"),
        ({"quantization_config": {"quant_method": "mxfp4"}}, "MXFP4, which runs on code from the Hub.*unquantized"),
        ({"quantization": {"group_size": 64, "bits": 4}}, "MLX.*unquantized"),
        ({"quantization_config": {"group_size": 64, "bits": 4}}, "MLX.*unquantized"),
        pytest.param(
            {"quantization_config": {"quant_method": "compressed-tensors", "format": "pack-quantized"}},
            "COMPRESSED-TENSORS.*pip install compressed-tensors.*--remote",
            marks=pytest.mark.skipif(bool(find_spec("compressed_tensors")), reason="compressed-tensors is installed"),
        ),
    ],
)
def test_a_format_that_cannot_run_is_named_before_the_download(config, words, tiny, web, tmp_path, monkeypatch):
    monkeypatch.setattr(quantization, "find_spec", lambda name: None)
    downloaded = hub.publish(web, "owner/model", changed_copy(tiny("qwen2_5_vl"), tmp_path / "model", **config))
    with pytest.raises(ModelError, match=words):
        loaded("owner/model", precision="auto")
    assert downloaded() == []


def test_a_bitsandbytes_checkpoint_that_exempts_modules_by_their_old_names_answers(tiny, tmp_path):
    source = shutil.copytree(tiny("qwen2_5_vl"), tmp_path / "model")
    original, chat = loaded(source, precision="nf4"), [user(picture(tmp_path, (320, 240), 0), "What?")]
    original.runner.model.save_pretrained(source)
    stored = json.loads((source / "config.json").read_text())["quantization_config"]
    stored["llm_int8_skip_modules"] = ["lm_head", "visual"]
    backend = loaded(changed_copy(source, tmp_path / "old", quantization_config=stored), precision="auto")
    assert not any(isinstance(one, bitsandbytes.nn.Linear4bit) for one in backend.runner.model.model.visual.modules())
    got, want = (answer(one, chat).logprobs[0] for one in (backend, original))
    assert torch.corrcoef(torch.stack([got, want]))[0, 1] > 0.99


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("visual.blocks.31.mlp", "model.visual.blocks.31.mlp"),
        ("model.layers.1.mlp", "model.language_model.layers.1.mlp"),
        ("language_model.model.layers.3.self_attn", "model.language_model.layers.3.self_attn"),
    ],
)
def test_single_layers_are_exempted_by_their_old_names_too(old, new, tmp_path):
    found = checkpoint.Checkpoint("model", tmp_path, {"quantization_config": {"llm_int8_skip_modules": [old]}})
    stored = quantization.for_loading(found, ["model.visual", "lm_head"], "model.language_model.layers")
    assert stored["llm_int8_skip_modules"] == [old, new]


def test_an_fp8_checkpoint_is_expanded_on_every_card_so_that_no_kernel_is_fetched(tiny, tmp_path):
    stored = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [32, 32]}
    folder = changed_copy(tiny("qwen3_vl"), tmp_path / "model", quantization_config=stored)
    rounded = shutil.copytree(tiny("qwen3_vl"), tmp_path / "rounded")
    tensors, plain = load_file(folder / "model.safetensors"), load_file(rounded / "model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        tensors[name] = (tensors[name] * 64).to(torch.float8_e4m3fn)
        tensors[f"{name}_scale_inv"] = torch.full([side // 32 for side in tensors[name].shape], 1 / 64)
        plain[name] = tensors[name].float() / 64
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    save_file({name: one.clone() for name, one in plain.items()}, rounded / "model.safetensors", {"format": "pt"})
    assert quantization.for_loading(checkpoint.find(str(folder)), [], "")["dequantize"] is True
    assert_same_logits(*(answer(loaded(one), [user("Hi")]).logprobs for one in (folder, rounded)))
