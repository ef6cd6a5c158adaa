import subprocess
import sys
from pathlib import Path

import pytest

from stager.job.summary import Summary
from stager.util.errors import StagerError

FIXTURE = Path(__file__).with_name("version-1.summary.json")


def test_version_1_still_opens():
    assert list(Summary.load(FIXTURE).lines()) == [
        "staged 200 of 200 files (19.4 MB) in /dev/shm",
        "served 3 of 3 opens (100%) from local copies",
    ]


def test_a_newer_version_is_refused(tmp_path):
    (tmp_path / "n1.json").write_text(FIXTURE.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(StagerError, match=r"n1\.json: the summary has version 2"):
        Summary.load(tmp_path / "n1.json")


def test_a_save_without_room_keeps_the_last_one_and_leaves_no_draft(tmp_path):
    path = tmp_path / "n1.json"
    Summary(hits=1).save(str(path))
    script = """
import resource, sys
from stager.job.summary import Summary
resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
Summary(hits=2).save(sys.argv[1])
"""
    subprocess.run([sys.executable, "-c", script, path], check=True)
    assert list(tmp_path.iterdir()) == [path] and Summary.load(path).hits == 1
