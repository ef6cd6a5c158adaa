"""version-1.mirror is the folder that `stager stage --budget 1MB` left for two small files."""

import os
import shutil
from pathlib import Path

import pytest

from stager import Resolver
from stager.errors import StagerError
from stager.mirror import Index, State


def test_version_1_still_opens(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("version-1.mirror"), tmp_path / "mirror")
    index = Index(str(folder))
    assert index.has_table() and (index.head.ready_files, index.tiers[0].byte_limit) == (2, 10**6)
    for name, content in {"hello": b"hello\n", "sub/world": b"the world\n"}.items():
        number = index.find(b"/tmp/stager-mirror-fixture/" + name.encode())
        source = index.entries[number].source
        assert (index.state(number), source.size, source.mode) == (State.READY, len(content), 0o100644)
        assert Path(f"{folder}/files{os.fsdecode(index.source_path(number))}").read_bytes() == content


def test_a_newer_version_is_not_served_and_is_staged_afresh(stager, dataset, manifest, dest):
    data = dataset(3)
    plan = manifest(data)
    stager("stage", plan, "--dest", dest)
    (folder,) = dest.iterdir()
    Index(str(folder)).head.version = 2
    with pytest.raises(StagerError, match=r"index: .*another version of stager"):
        Index(str(folder))
    assert Resolver(plan, dest).resolve(data[0]) == data[0]
    assert "3 copied now" in stager("stage", plan, "--dest", dest).stderr
    assert Resolver(plan, dest).resolve(data[0]).is_relative_to(dest)
