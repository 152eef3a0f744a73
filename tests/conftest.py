import os
from functools import cache

import pytest
from hypothesis import settings

from cli.main import run
from tests.support.files import DATA, SMALL_MODEL
from tests.support.server import serving
from tests.support.web import mock_server

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
for name in [name for name in os.environ if name.startswith("PEEKCHAT_")]:
    del os.environ[name]

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a family's tiny checkpoint, made on first use."""
    root = tmp_path_factory.mktemp("tiny")

    @cache
    def folder(family):
        from tests.support.tiny import make

        return DATA / "ovis" / f"{family}-tiny" if family.startswith("ovis") else make(family, root / family)

    return folder


@pytest.fixture
def peekchat(capsys):
    def command(*arguments):
        capsys.readouterr()
        status = run(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def web():
    with mock_server() as server:
        yield server


@pytest.fixture(scope="session")
def real_server(tmp_path_factory):
    """The real command on SmolVLM2-256M: its address, and the folder that holds its data and temporary files."""
    folder = tmp_path_factory.mktemp("real")
    (folder / "tmp").mkdir()
    with serving(folder, "--model", SMALL_MODEL, "--max-tokens", 30, env={"TMPDIR": str(folder / "tmp")}) as (
        address,
        _,
    ):
        yield address, folder
