import shutil
from pathlib import Path

import pytest

from stager.history import History, startup
from stager.util.errors import StagerError


@pytest.fixture
def stored(tmp_path):
    history = History(str(tmp_path), "job", "/")
    Path(history.folder).mkdir()
    return history, Path(history.folder, "startup")


def test_version_1_still_opens(stored):
    history, path = stored
    shutil.copy(Path(__file__).with_name("version-1.startup"), path)
    assert startup.load(history) == [(startup.LOOKED_UP, b"/env/a.py"), (startup.LOADED, b"/env/lib.so")]


def test_a_newer_list_is_refused_and_a_damaged_one_ignored(stored):
    history, path = stored
    for damaged in (bytes(100), b"stager-startup 1\njunk\0L/cut sho"):
        path.write_bytes(damaged)
        assert startup.load(history) == []
    path.write_bytes(b"stager-startup 2\n")
    with pytest.raises(StagerError, match="start-up list"):
        startup.load(history)
