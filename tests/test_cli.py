import base64
import json
import re
import shutil
import socket
import subprocess
import sys
import zipfile

import httpx
import pytest
from PIL import Image

from backends.local.cpu import kernels
from docs.options import options_page
from tests.support.cards import plug_in
from tests.support.files import EXAMPLES, INPUTS, ROOT
from tests.support.running import changed_copy
from tests.support.server import PEEKCHAT, serving

CAT = EXAMPLES / "cat.jpg"


def test_ask_streams_the_text_that_its_json_holds(peekchat, tiny):
    asking = ("ask", "Is", CAT, "a", "cat?", "--model", tiny("smolvlm"), "--max-tokens", 12, "--prefill", "It")
    found = json.loads(peekchat(*asking, "--json")[1])
    assert peekchat(*asking)[:2] == (0, found["text"] + "\n")
    assert found["text"].startswith("It")
    assert (found["finish_reason"], found["reasoning"], found["usage"]["completion_tokens"]) == ("length", "", 12)
    assert (found["seen"][0]["name"], found["seen"][0]["shots"][0]["received"]) == ("cat.jpg", [512, 512])
    assert 0 < found["timings"]["first_token"] < found["timings"]["total"]
    dry = json.loads(peekchat(*asking, "--json", "--dry-run")[1])
    assert dry["prompt"].endswith("User: Is<image>a cat?<end_of_utterance>\nAssistant: It")
    assert len(dry["input_ids"]) == found["usage"]["prompt_tokens"]


def test_a_dry_run_takes_openai_messages_and_needs_no_weights(peekchat, tiny, tmp_path):
    folder = shutil.copytree(tiny("ovis2"), tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    url = "data:image/jpeg;base64," + base64.b64encode(CAT.read_bytes()).decode()
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url, "detail": "low"}}]},
        {"role": "assistant", "content": "A cat."},
        {"role": "user", "content": "Sure?"},
    ]
    (tmp_path / "chat.json").write_text(json.dumps(messages), "utf-8-sig")
    dry = json.loads(peekchat("ask", "--dry-run", "--json", "--messages", tmp_path / "chat.json", "--model", folder)[1])
    assert [tuple(turn.values()) for turn in dry["native"]] == [
        ("system", "Be brief."),
        ("human", "<image>\n"),
        ("gpt", "A cat."),
        ("human", "Sure?"),
    ]
    assert dry["seen"][0]["view"]["detail"] == "low"


def test_a_flag_wins_over_its_variable(peekchat, tiny, monkeypatch):
    monkeypatch.setenv("PEEKCHAT_MODEL", f"{tiny('smolvlm')}, other")
    monkeypatch.setenv("PEEKCHAT_SYSTEM", "From the variable")
    assert "From the variable" in peekchat("ask", "Hi", "--dry-run")[1]
    assert "System: From the flag<" in peekchat("ask", "Hi", "--dry-run", "--system", "From the flag")[1]
    monkeypatch.setenv("PEEKCHAT_TOP_P", "2")
    assert "PEEKCHAT_TOP_P cannot be '2'" in peekchat("ask", "Hi")[2]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ask"], "Give files and text"),
        (["ask", " "], "nothing to answer"),
        (["ask", "missing.jpg", "What?"], "no file named missing.jpg"),
        (["ask", INPUTS / "half.jpg"], "half.jpg is damaged"),
        (["ask", CAT, "--crop", "1,2"], "--crop takes"),
        (["ask", "Hi", "--temperature", "-1"], "--temperature cannot be"),
        (["ask", "Hi", "--detail", "huge"], "'auto', 'low' or 'high'"),
        (["ask", "Hi", "--model", "./nowhere"], "no folder"),
        (["ask", "--messages", CAT], "cannot be read as JSON"),
        (["ask", "--bogus"], "No such option"),
        (["draw", "A fox", "--out", "nowhere/fox.png"], "cannot be written"),
        (["inspect", INPUTS], "is a folder"),
        (["--port", "99999"], "--port cannot be"),
    ],
)
def test_bad_input_exits_2_with_one_line(peekchat, arguments, words):
    status, out, err = peekchat(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


@pytest.mark.parametrize(
    "messages",
    [
        [],
        [{"role": "robot"}],
        [{"role": "user", "content": 5}],
        [{"role": "user", "content": [{"type": "image_url"}]}],
        [5],
    ],
)
def test_malformed_messages_exit_2(peekchat, messages, tmp_path):
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    assert peekchat("ask", "--messages", tmp_path / "chat.json")[0] == 2


def test_draw_writes_a_picture(peekchat, tiny, tmp_path):
    assert peekchat("draw", "A fox", "--out", tmp_path / "fox.jpg", "--model", tiny("janus"), "--seed", 1)[0] == 0
    with Image.open(tmp_path / "fox.jpg") as picture:
        assert (picture.format, picture.size) == ("JPEG", (384, 384))


def test_doctor_names_the_device_and_what_fits(peekchat, tiny, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    status, out, _ = peekchat("doctor", "--device", "cpu", "--model", tiny("gemma3"))
    assert status == 0
    assert "the CPU" in out
    assert re.search(f"Kernels +{re.escape(kernels.unavailable_reason() or kernels.usable_variants()[0])} ", out)
    assert [line for line in out.splitlines() if "gemma3" in line][-1].split()[-1] == "yes"


def test_doctor_shows_the_plan_for_a_small_card_with_no_download(peekchat, monkeypatch):
    plug_in(monkeypatch, ("RTX 4060", (8, 9), 8))
    monkeypatch.setattr("backends.local.checkpoint.find", None)
    out = " ".join(peekchat("doctor")[1].split())
    assert "Plan for Qwen/Qwen3-VL-4B-Instruct Weights 3.7 GB in nf4 Context 8,192 tokens, at 147,456 bytes" in out
    assert "2,730 tokens for a video, 4,096 for a document" in out
    assert re.search(r"Qwen/Qwen3-VL-8B-Instruct nf4 9\.\d GB no", out)


def test_doctor_says_why_a_model_cannot_load(peekchat, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    mlx = changed_copy(tiny("smolvlm"), tmp_path / "model", quantization={"bits": 4, "group_size": 64})
    for options, words in [
        ((mlx,), "quantized with MLX"),
        ((tiny("smolvlm"), "--memory-mb", 500), "raise --memory-mb"),
    ]:
        out = peekchat("doctor", "--device", "cpu", "--model", *options)[1]
        assert re.search(f"Cannot load .*{words}", out)
        assert [line for line in out.splitlines() if str(options[0]) in line][-1].split()[-1] == "no"


@pytest.mark.parametrize("precision", ["auto", "fp32", "nf4"])
def test_doctor_foretells_the_precision_that_the_model_then_runs_in(peekchat, tiny, precision, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    options = ("doctor", "--device", "cpu", "--precision", precision, "--model", tiny("smolvlm"))
    foretold = re.search(rf"{tiny('smolvlm')} +(\S.*?) +[\d,]+ .* yes", peekchat(*options)[1])[1]
    assert f", {foretold} on the CPU)" in peekchat(*options, "--load")[1]


@pytest.mark.parametrize("arguments", [["--help"], ["inspect", CAT]])
def test_help_and_inspect_import_neither_torch_nor_gradio(arguments):
    imported = subprocess.run(
        [sys.executable, "-X", "importtime", *PEEKCHAT[1:], *arguments], capture_output=True, text=True, check=True
    )
    names = {line.rpartition("|")[2].strip() for line in imported.stderr.splitlines()}
    assert names & {"typer", "torch", "transformers", "gradio"} == {"typer"}


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [sys.executable, ROOT / "app.py", "--port", port, "--data-dir", tmp_path]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1)
    assert port in ended.stderr


def test_the_wheel_adds_one_name_and_serves_from_any_folder(tiny, tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "tests")
    )
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert [path.name for path in (tmp_path / "site").iterdir() if path.suffix != ".dist-info"] == ["peekchat"]
    command = [sys.executable, str(tmp_path / "site" / "peekchat" / "__main__.py")]
    with serving(tmp_path, "--model", tiny("smolvlm"), command=command) as (address, process):
        static = f"{address}gradio_api/peekchat/static/"
        for url in (address, static + "composer.js", static + "vendor/katex/fonts/KaTeX_Main-Regular.woff2"):
            assert httpx.get(url).status_code == 200
    assert process.returncode == 0


def test_the_reference_of_options_is_current():
    assert (ROOT / "docs" / "options.md").read_text(encoding="utf-8") == options_page(), "Run `make fix`."
