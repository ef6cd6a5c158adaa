"""The files in release/ were written or shipped by commit 3cef6f7, for a data set in /mnt/released. All open whole."""

import json
import os
import shutil

import numpy as np
import pytest

from stager.history import histories
from stager.history.recalling import recall
from stager.job.summary import Summary
from stager.settings.config import Tier, load_config
from stager.settings.request import Request
from tests.formats.readings import READINGS, RELEASE

DATA = {
    b"/mnt/released/a/1.txt": b"one\n",
    b"/mnt/released/a/with space.txt": b"two\n",
    b"/mnt/released/b/caf\xe9.txt": b"three\n",
    b"/mnt/released/b/empty.txt": b"",
    b"/mnt/released/b/sparse.bin": bytes(65536) + b"data",
}


def limited_to(old, new):
    """`new` without the keys that were added since `old`."""
    return {key: limited_to(old[key], new[key]) for key in old} if isinstance(old, dict) else new


@pytest.mark.parametrize("name", READINGS)
def test_it_reads_as_it_did_in_the_release(name):
    expected = json.loads((RELEASE / "readings.json").read_text())[name]
    assert limited_to(expected, READINGS[name]()) == expected


def test_the_pack_serves_every_byte(stager, dest):
    result = stager("run", "--manifest", RELEASE / "pack", "--check=never", "--dest", dest, "--", "cat", *DATA)
    assert os.fsencode(result.stdout) == b"".join(DATA.values())


def test_the_cache_keeps_every_object(stager, tmp_path):
    """Their names hash a boot id, so no other machine can be served from them."""
    shutil.copytree(RELEASE / "cache", tmp_path / f"stager-cache-{os.geteuid()}").chmod(0o700)
    (cache,) = json.loads(stager("status", "--json", "--cache", tmp_path).stdout)["caches"]
    assert (cache["files"], cache["bytes"]) == (len(DATA), sum(map(len, DATA.values())))
    assert set(cache) >= {"path", "files_in_use", "longest_unused_seconds"}


def test_the_history_keeps_every_column():
    (history,) = histories(str(RELEASE / "history"))
    assert (history.name, history.work_folder) == ("train", "/mnt/work")
    files = recall(history.all_runs(), Request(name="train"), print).files
    (table,) = RELEASE.glob("history/*/*.npz")
    with np.load(table) as stored:
        paths = stored["path"].tobytes().split(b"\0")[:-1]
        assert set(paths) >= set(DATA)
        rows = [files.path.tolist().index(path) for path in paths]
        for column in set(stored) - {"path", "gone", "complete", "readers"}:
            np.testing.assert_array_equal(getattr(files, column)[rows], stored[column], column)


def test_the_summary_keeps_every_value():
    expected = json.loads((RELEASE / "summary.json").read_text())
    assert limited_to(expected, json.loads(Summary.load(RELEASE / "summary.json").as_json())) == expected


def test_the_site_file_that_was_shipped():
    """test_config.py has a file with every key."""
    assert load_config(str(RELEASE / "site.yaml")).scratch == (Tier("/tmp"),)
