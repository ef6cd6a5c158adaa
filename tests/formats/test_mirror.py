"""version-1.mirror is the folder that `stager stage --budget 1MB` left for two small files."""

import os
import shutil
from pathlib import Path

import pytest

from stager import Resolver
from stager.store.index import Index, folder_name, manifest_key
from stager.util.errors import StagerError


def test_version_1_is_staged_afresh_and_cleaned(stager, dataset, manifest, dest):
    data = dataset(3)
    plan = manifest(data)
    for key in (manifest_key(plan), "staged-0123456789abcdef"):
        shutil.copytree(Path(__file__).with_name("version-1.mirror"), dest / folder_name(key)).chmod(0o700)
    assert Resolver(plan, dest).resolve(data[0]) == data[0]
    assert "3 copied now" in stager("stage", plan, "--dest", dest).stderr
    assert Resolver(plan, dest).resolve(data[0]).is_relative_to(dest)
    stager("clean", "--dest", dest)
    assert not os.listdir(dest)


def test_a_newer_version_is_not_served_and_is_staged_afresh(stager, dataset, manifest, dest):
    data = dataset(3)
    plan = manifest(data)
    stager("stage", plan, "--dest", dest)
    (folder,) = dest.iterdir()
    Index(str(folder)).head.version += 1
    with pytest.raises(StagerError, match=r"index: .*another version of stager"):
        Index(str(folder))
    assert Resolver(plan, dest).resolve(data[0]) == data[0]
    assert "3 copied now" in stager("stage", plan, "--dest", dest).stderr
    assert Resolver(plan, dest).resolve(data[0]).is_relative_to(dest)
