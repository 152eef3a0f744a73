from functools import cache

import pytest

from chat.models import Models
from chat.service import Chat
from settings import Settings
from tests.support.fake import Script, opener
from tests.support.server import free_port, serve_here


@pytest.fixture(scope="package")
def scripted(tiny, tmp_path_factory):
    """A server on the scripted backend, for each set of options: its address, its Chat and its Script."""

    @cache
    def server(**options):
        script = Script()
        given = {"data_dir": tmp_path_factory.mktemp("data"), "model": "org/one,two", "port": free_port()}
        settings = Settings(**given | options, whisper="off")
        chat = Chat(settings, Models(settings, opener(tiny("smolvlm"), script)))
        return serve_here(chat), chat, script

    return server
