import tempfile
from pathlib import Path

import pytest

from tests.sources.packs.conftest import job, pack  # noqa: F401


@pytest.fixture(params=["beside scratch", "on another file system"])
def any_cache(request, tmp_path):
    with tempfile.TemporaryDirectory(dir=tmp_path if request.param == "beside scratch" else "/dev/shm") as folder:
        yield Path(folder, "not/made/yet")


def objects(cache):
    return list(cache.glob("stager-cache-*/objects/*/*"))
