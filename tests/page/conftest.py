import pytest
from playwright.sync_api import expect, sync_playwright

from cli import serve
from cli.assembly import Services
from settings.server import ServerSettings
from tests.support.browser import Tab, launch
from tests.support.scripted import Script
from tests.support.server import free_port
from turns.catalogue import Catalogue

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="package")
def browser(playwright):
    return launch(playwright)


@pytest.fixture(scope="package")
def scripted_server(tmp_path_factory):
    script = Script()
    settings = ServerSettings(
        data_dir=tmp_path_factory.mktemp("data"), model=["one", "two"], port=free_port(), whisper="off"
    )
    app = Services(settings, Catalogue(settings, script.open))
    launched = serve.launch(app)
    app.models.select(None)
    yield launched.local, app, script
    launched.stop()


@pytest.fixture
def script(scripted_server):
    _, app, script = scripted_server
    yield script
    script.may_load.set()
    app.close()
    script.steps.queue.clear()


@pytest.fixture
def address(scripted_server, script):
    """Asking for `script` has the tabs closed before it is cleared, so that none starts a turn for the next test."""
    return scripted_server[0]


@pytest.fixture
def visit(browser, address):
    """Each visit is a new visitor."""
    tabs = []

    def opened(**options):
        tabs.append(Tab(browser, address, **options))
        return tabs[-1]

    yield opened
    for tab in tabs:
        tab.context.close()
    assert [fault for tab in tabs for fault in tab.faults] == []


@pytest.fixture
def tab(visit):
    return visit()
