import os
from functools import cache

import pytest
from hypothesis import settings

from tests.support.files import DATA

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
