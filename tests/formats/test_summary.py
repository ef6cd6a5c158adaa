from pathlib import Path

import pytest

from stager.agent.summary import Summary
from stager.errors import StagerError

FIXTURE = Path(__file__).with_name("version-1.summary.json")


def test_version_1_still_opens():
    assert list(Summary.load(FIXTURE).lines()) == [
        "staged 200 of 200 files (19.4 MB) in /dev/shm",
        "served 3 of 3 opens (100%) from local copies",
    ]


def test_a_newer_version_is_refused(tmp_path):
    (tmp_path / "n1.json").write_text(FIXTURE.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(StagerError, match=r"n1\.json: written by a newer stager"):
        Summary.load(tmp_path / "n1.json")
