import json
import os
import pickle
import sqlite3
import sys
from pathlib import Path

import h5py
import pytest

import stager as package
from stager import Resolver
from tests.support import CHECKOUT
from tests.support.commands import run


@pytest.fixture
def staged(stager, manifest, dest):
    def stage(paths):
        plan = manifest(paths)
        stager("stage", plan, "--dest", dest)
        return Resolver(plan, dest)

    return stage


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_example_gets_hits_with_no_preload_library(stager, dataset, manifest, dest, tmp_path, method):
    data, stats = dataset(), tmp_path / "stats.json"
    job = [sys.executable, CHECKOUT / "examples/resolver_dataset.py", data.root, "--start-method", method]
    options = ["--manifest", manifest(data), "--dest", dest, "--wait", "all", "--stats", stats, "--no-preload"]
    assert stager("run", *options, "--", *job).stdout == run(*job).stdout
    assert json.loads(stats.read_text())["hits"] == len(data)


def test_outside_a_job_nothing_changes(dataset):
    path = dataset(1)[0]
    assert package.resolve(path) is path
    with package.open(path, "rb") as file:
        assert file.read() == path.read_bytes()


def test_import_loads_only_the_standard_library():
    script = "import sys; old = set(sys.modules); import stager; stager.resolve; print(*set(sys.modules) - old)"
    loaded = {name.partition(".")[0] for name in run(sys.executable, "-c", script).stdout.split()}
    assert loaded - sys.stdlib_module_names == {"stager"}


def test_keeps_the_type_and_takes_any_spelling(staged, dataset, dest, monkeypatch):
    data = dataset(2)
    resolver = staged(data)
    copy = resolver.resolve(data[0])
    assert isinstance(copy, Path) and copy.is_relative_to(dest)
    monkeypatch.chdir(data[1].parent)
    assert resolver.resolve(f"..//./{data.names[0]}") == str(copy)
    assert pickle.loads(pickle.dumps(resolver)).resolve(os.fsencode(data[0])) == os.fsencode(copy)
    assert resolver.resolve("not/planned") == "not/planned"


def test_one_made_before_staging_finds_the_copies_later(stager, dataset, manifest, dest):
    data = dataset(1)
    plan = manifest(data)
    resolver = Resolver(plan, dest)
    assert resolver.resolve(data[0]) == data[0]
    stager("stage", plan, "--dest", dest)
    assert resolver.resolve(data[0]).is_relative_to(dest)


def test_a_path_given_out_shows_a_later_write(staged, dataset):
    data = dataset(1)
    resolver = staged(data)
    given = resolver.resolve(data[0])
    with resolver.open(data[0], "w") as file:
        file.write("new")
    assert given.read_text() == data[0].read_text() == "new"
    assert resolver.resolve(data[0]) == data[0]


def test_a_new_resolver_notices_a_changed_source(staged, dataset, manifest, dest):
    data = dataset(2)
    staged(data)
    data[0].write_bytes(bytes(4096))
    resolver = Resolver(manifest(data), dest)
    assert resolver.resolve(data[0]) == data[0]
    assert resolver.resolve(data[1]) != data[1]


def test_a_deleted_copy_gives_the_source(staged, dataset):
    data = dataset(1)
    resolver = staged(data)
    resolver.resolve(data[0]).unlink()
    assert resolver.resolve(data[0]) == data[0]


def test_files_with_companions_keep_their_path_but_still_open_locally(staged, tmp_path, dest):
    paths = [tmp_path / name for name in ("plain.dat", "matlab.dat", "base.dat")]
    h5py.File(paths[0], "w").close()
    h5py.File(paths[1], "w", userblock_size=512).close()
    sqlite3.connect(paths[2]).execute("create table t (x)").connection.close()
    resolver = staged(paths)
    for path in paths:
        assert resolver.resolve(path) == path
        with resolver.open(path, "rb") as file:
            assert os.readlink(f"/proc/self/fd/{file.fileno()}").startswith(str(dest))
