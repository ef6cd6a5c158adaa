"""The contract: a job gives the same output staged and unstaged, and the staged run does read copies."""

import json
import os
import tempfile

import pytest

from tests.native.contract.staging import Stage, same_output


@pytest.fixture(scope="session")
def scratch():
    """On another file system than the data where there is one, as in real use."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as folder:
        yield folder


@pytest.fixture
def stage(tmp_path, scratch):
    return Stage(tmp_path, scratch)


@pytest.fixture
def hits(stage):
    """`hits(files, *command)` demands the same output both ways, and gives the staged run's number of hits."""

    def compare(files, *command, **options):
        same_output(stage, files, command, **options)
        return json.loads(stage.stats.read_text())["hits"]

    return compare
