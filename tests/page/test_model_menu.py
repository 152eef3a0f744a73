"""The model menu, with real tiny checkpoints on a stand-in Hub."""

import pytest
from playwright.sync_api import expect

from cli import serve
from cli.assembly import Services
from settings.reading import read_settings
from tests.support import hub
from tests.support.browser import Tab, type_into
from tests.support.caller import Caller
from tests.support.server import free_port
from turns.catalogue import Catalogue

OPTIONS = {"device": "cpu", "whisper": "off", "max_tokens": 3, "decoding": "eager", "precision": "fp32"}


@pytest.fixture
def address(web, tiny, monkeypatch, tmp_path):
    hub.point_at(web, monkeypatch, tmp_path / "cache")
    hub.list_models(web)
    hub.gate(web, "owner/gated")
    settings = read_settings(OPTIONS | {"model": str(tiny("qwen2_vl")), "port": free_port()})
    app = Services(settings, Catalogue(settings))
    launched = serve.launch(app)
    app.models.select(None)
    yield launched.local
    app.close()
    launched.stop()


@pytest.mark.parametrize("width", [1280, 390])
def test_a_model_is_found_downloaded_used_remembered_and_deleted(visit, web, tiny, tmp_path, width):
    def row(name):
        return tab(f'#models li[data-model="{name}"]')

    tab = visit(viewport={"width": width, "height": 800})
    expect(tab("#model-menu")).to_have_text("qwen2_vl")
    tab("#model-menu").click()
    expect(tab("#models [aria-current]")).to_contain_text("In use")
    expect(row("Qwen/Qwen3-VL-2B-Instruct")).to_contain_text("About 4.3 GB to download")
    assert web.requests == []
    type_into(tab("#models [type=search]"), "model\n")
    expect(row("owner/huge")).to_contain_text("Too large")
    expect(row("owner/gated").get_by_role("link")).to_have_attribute("href", "https://huggingface.co/owner/gated")
    tab.button("Download gated").click()
    expect(row("owner/gated").get_by_role("alert")).to_contain_text("hf auth login")
    assert tab("#models .dialog-body").evaluate("one => one.scrollWidth <= one.clientWidth")

    hub.publish(web, "owner/model", tiny("smolvlm"), stalls=True)
    tab.button("Download model").click()
    expect(row("owner/model")).to_contain_text(" MB of ")
    tab.page.reload()
    tab("#downloading").click()
    tab.button("Cancel the download of model").click()
    assert web.hung_up.wait(30)
    expect(row("owner/model")).to_contain_text("Not fully downloaded")
    expect(tab.button("Download model")).to_be_focused()
    hub.publish(web, "owner/model", tiny("smolvlm"))
    tab.page.keyboard.press("Enter")
    expect(tab.button("Use model")).to_be_focused()
    tab.page.keyboard.press("Enter")
    expect(tab("#model-menu")).to_have_text("model")
    tab.ask("Hi")
    expect(tab.reply).to_have_attribute("data-model", "owner/model")
    assert Catalogue(read_settings(OPTIONS)).first == "owner/model"

    tab("#model-menu").click()
    tab.button("Delete model").click()
    expect(tab("#confirm")).to_contain_text("It is in use")
    tab("#confirm").get_by_role("button", name="Delete").click()
    expect(row("owner/model")).to_have_count(0)
    assert not (tmp_path / "cache/models--owner--model").exists()
    expect(tab("#models [aria-current]")).to_contain_text("qwen2_vl")
    tab.page.keyboard.press("Escape")
    web.requests.clear()
    tab.ask("Again")
    expect(tab.reply.locator(".figures")).to_contain_text("qwen2_vl")
    assert web.requests == []


def test_a_comparison_offers_a_downloaded_model_and_its_conversation_says_when_it_is_deleted(visit, web, tiny):
    hub.publish(web, "owner/model", tiny("smolvlm"))
    tab = visit()
    tab("#model-menu").click()
    type_into(tab("#models [type=search]"), "model\n")
    tab.button("Download model").click()
    expect(tab.button("Use model")).to_be_focused()
    tab.page.keyboard.press("Escape")
    tab.ask("Hi")
    tab.reply.locator("[data-act=compare]").click()
    expect(tab("#compare [name=model]")).to_have_value("owner/model")
    tab.button("Compare").click()
    expect(tab.reply).to_have_attribute("data-model", "owner/model")
    tab.finished()
    compared = tab.page.url
    tab("#new-chat").click()
    expect(tab("#welcome")).to_be_visible()
    tab("#model-menu").click()
    tab.button("Delete model").click()
    tab("#confirm").get_by_role("button", name="Delete").click()
    expect(tab("#models [aria-current]")).to_contain_text("qwen2_vl")
    tab.page.goto(compared)
    expect(tab("#model-note")).to_contain_text("model was deleted. Choose another")


def test_a_visitor_has_only_the_operators_models_and_can_change_none(browser, scripted, web, monkeypatch, tmp_path):
    hub.point_at(web, monkeypatch, tmp_path)
    address, app, _ = scripted(port=(port := free_port()), public_url=f"http://127.0.0.1:{port}")
    tab = Tab(browser, address)
    tab("#model-menu").click()
    expect(tab("#models li b")).to_have_text(["one", "two"])
    expect(tab("#models :is(input, [data-disk], [value=delete], [value=download]):visible")).to_have_count(0)
    tab.button("Use two").click()
    expect(tab("#model-menu")).to_have_text("two")
    tab.context.close()
    for name in ("models", "model-download", "model-cancel", "model-delete"):
        answer = Caller(address).attempt(name, model="owner/model", search=str(tmp_path))
        assert answer.json() == {"error": "Only whoever runs this server can add or delete models."}
    assert (web.requests, app.catalogue.last_choice) == ([], "")
