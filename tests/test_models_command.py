"""`peekchat models`, and the library behind it, on a stand-in Hub and a cache of their own."""

import json
import shutil

import pytest

from backends.local import checkpoint
from backends.local.library import fit
from backends.local.library.recommended import RECOMMENDED
from backends.local.loading.memory import Wishes, plan_memory
from backends.local.loading.suggestions import CPU_MODEL, SUGGESTED
from settings.reading import read_settings
from tests.support import hub
from tests.support.cards import cards, plug_in
from turns.catalogue import Catalogue


@pytest.fixture(autouse=True)
def web(web, monkeypatch, tmp_path):
    hub.point_at(web, monkeypatch, tmp_path / "cache")
    return web


@pytest.fixture
def listed(peekchat):
    def models(*arguments):
        status, out, error = peekchat("models", *arguments, "--json")
        assert status == 0, error
        return {entry["model"]: entry for entry in json.loads(out)}

    return models


def here(entries):
    return [name for name, entry in entries.items() if entry["downloaded"]]


def test_with_no_cache_and_no_network_the_recommended_models_are_listed(peekchat, listed, web):
    entries = listed()
    assert (list(entries), here(entries), web.requests) == (list(RECOMMENDED), [], [])
    assert all(entry["purpose"] and entry["takes"] and entry["download_bytes"] for entry in entries.values())
    out = peekchat("models")[1]
    assert set(RECOMMENDED) <= set(out.splitlines())
    assert "huggingface.co/google/gemma-3-4b-it" in out


def test_whether_a_model_fits_follows_the_machine(listed, monkeypatch):
    def fitting(*options):
        return [name.rpartition("/")[2] for name, entry in listed(*options).items() if entry["fits"]]

    assert fitting("--device", "cpu", "--memory-mb", 500) == []
    plug_in(monkeypatch, ("A card", (8, 6), 6))
    assert {"Qwen3-VL-4B-Instruct", "Ovis2.5-2B"} <= set(fitting())
    assert "Qwen3-VL-8B-Instruct" not in fitting()


@pytest.mark.parametrize("name", SUGGESTED)
def test_the_estimate_from_a_models_size_alone_is_near_its_real_plan(name, monkeypatch):
    real = SUGGESTED[name]
    assert RECOMMENDED[name].parameters == pytest.approx((real.linear + real.other) / 1e9, rel=0.002)
    monkeypatch.setattr(fit, "SUGGESTED", {other: one for other, one in SUGGESTED.items() if other != name})
    guess = fit.estimate(RECOMMENDED[name].parameters * 1e9)
    needs = [plan_memory(model, cards(80), Wishes(context=8192)).needs for model in (guess, real)]
    assert needs[0] == pytest.approx(needs[1], rel=0.2)


def test_a_model_is_downloaded_made_the_default_and_deleted_and_a_fork_stays(peekchat, listed, web, tiny, tmp_path):
    def first(**options):
        return Catalogue(read_settings({"device": "cpu"} | options)).first

    for name in ("owner/model", "fork/model"):
        hub.publish(web, name, tiny("smolvlm"))
    assert here(listed("download", "fork/model")) == ["fork/model"]
    assert first() == CPU_MODEL
    assert listed("use", "owner/model")["owner/model"]["chosen"]
    assert (first(), first(model="given")) == ("owner/model", "given")
    web.routes.clear()
    assert sorted(here(listed())) == ["fork/model", "owner/model"]
    assert "could be fork/model or owner/model" in peekchat("models", "use", "model")[2]
    assert here(listed("delete", "owner/model", "--yes")) == ["fork/model"]
    assert [path.name for path in (tmp_path / "cache").glob("models--*")] == ["models--fork--model"]
    assert first() == CPU_MODEL
    assert here(listed("delete", "model", "--yes")) == []  # by the name that the page shows
    status, _, error = peekchat("models", "delete", "model")
    assert (status, "not among" in error, "from the disk?" in error) == (2, True, False)


def test_a_folder_is_remembered_from_anywhere_and_never_deleted(peekchat, listed, tiny, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny("smolvlm"), tmp_path / "mine")
    monkeypatch.chdir(tmp_path)
    assert peekchat("models", "use", "mine")[0] == 0
    monkeypatch.chdir("/")
    assert (here(listed()), Catalogue(read_settings({})).first) == ([str(folder)], str(folder))
    assert (read_settings({}).data_folder / "model.txt").read_text() == f"{folder}\n"
    status, _, error = peekchat("models", "delete", folder, "--yes")
    assert (status, "never deleted" in error, (folder / "config.json").exists()) == (2, True, True)


def test_another_programs_models_are_left_alone_and_a_half_download_is_not_whole(peekchat, listed, web, tmp_path):
    configs = {
        "other/bert": {"model_type": "bert"},
        "other/detector": {"vision_config": {}, "architectures": ["OwlViTForObjectDetection"]},
        "owner/whisper": {"model_type": "whisper"},
        "owner/half": {"vision_config": {}},
    }
    for name, config in configs.items():
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "config.json").write_text(json.dumps(config))
        hub.publish(web, name, tmp_path / name)
        checkpoint.find(name)
    (tmp_path / "cache/models--owner--half/blobs/a.incomplete").write_bytes(bytes(5000))
    extra = {name: entry for name, entry in listed().items() if name not in RECOMMENDED}
    assert {name: entry["role"] for name, entry in extra.items()} == {"owner/half": "chat", "owner/whisper": "speech"}
    assert "is a helper" in peekchat("models", "use", "whisper")[2]
    assert (here(extra), extra["owner/half"]["disk_bytes"] > 5000) == ([], True)
    assert [peekchat("models", "delete", name, "--yes")[0] for name in configs] == [2, 2, 0, 0]
    assert len(list((tmp_path / "cache").glob("models--*"))) == 2


def test_a_search_gives_what_can_run_here_with_its_size_and_access(listed, web):
    hub.list_models(web)
    found = listed("search", "eye & owl", "--device", "cpu", "--memory-mb", 8000)
    facts = {name: (entry["download_bytes"], entry["fits"], entry["gated"]) for name, entry in found.items()}
    assert list(facts.items()) == [
        ("owner/model", (4_000_000, True, False)),
        ("owner/huge", (140_000_000_000, False, False)),
        ("owner/gated", (None, None, True)),
        ("owner/packed", (None, None, False)),
    ]
    assert "search=eye+%26+owl&" in web.requests[0].path
    assert next(iter(listed("search", "https://huggingface.co/someone/else"))) == "someone/else"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["search", "missing"], "it answered 404"),
        (["search", "~/private/model"], "There is no folder"),
        (["download", "owner/nothing"], "was not found"),
        (["use", "owner/gated"], "Accept its terms at huggingface.co/owner/gated"),
        (["delete", "owner/nothing", "-y"], "not among the downloaded"),
        (["delete"], "Say what to delete"),
    ],
)
def test_a_refusal_names_its_cause_and_chooses_nothing(arguments, cause, peekchat, web):
    hub.gate(web, "owner/gated")
    status, out, error = peekchat("models", *arguments)
    assert (status, out, cause in error) == (2, "", True), error
    assert Catalogue(read_settings({})).last_choice == ""
    assert not any("private" in request.path for request in web.requests)
