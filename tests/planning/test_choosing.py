import json
import os
import sys

import pytest

from stager.cli.demo import LOGGED_ROOT, make_files
from stager.planning.plan import make_plan
from stager.planning.policy import CLASSES, load_policy
from stager.profiles import sizes
from tests.profiles.logs import by_name, folder, log, planned, profile_of, read, truth
from tests.support.commands import run


@pytest.fixture
def mixed(tmp_path):
    root = tmp_path / "mixed"
    make_files(root)
    kinds = {}
    for file in json.loads((folder("mixed") / "truth.json").read_text())["files"]:
        path = root / os.path.relpath(file["path"], LOGGED_ROOT)
        path.parent.mkdir(exist_ok=True)
        path.touch()
        os.truncate(path, file["size"])
        kinds[path.name] = file["kind"]
    return read(log("mixed"), remap=[(LOGGED_ROOT, root)]), kinds


@pytest.fixture
def asked(monkeypatch):
    """The paths that were looked up at the source."""
    paths, stat_files = [], sizes.stat_files
    monkeypatch.setattr(sizes, "stat_files", lambda some: paths.extend(some) or stat_files(some))
    return paths


def test_malware_gives_its_small_files_in_first_read_order():
    small = [(row["path"].encode(), int(row["size"])) for row in truth("malware") if int(row["size"]) < 2_000_000]
    assert len(small) == 4420
    assert list(make_plan(read(log("malware")), load_policy("small-files")).entries()) == small


def test_classes(mixed):
    profile, kinds = mixed
    plan = make_plan(profile, load_policy("all"))
    found = {
        (kinds[name], CLASSES[n]) for name, n in by_name(plan.profile.files, plan.classes).items() if name in kinds
    }
    expected = {
        "small": "small odd_name stdio_fread relative relative_dotdot via_symlink one_byte empty",
        "small-reads": "large_random_4k",
        "reread": "small_two_epochs two_names",
        "streamed": "large_sequential",
        "barely-touched": "partly_read_head partly_read_tail mmap_only open_only",
        "written": "written_only written_then_read",
    }
    assert found == {(kind, name) for name, some in expected.items() for kind in some.split()}


@pytest.mark.parametrize(
    "policy, some_taken, some_left",
    [
        ("small-files", {"small", "odd_name", "small_two_epochs"}, {"partly_read_head", "open_only"}),
        ("small-reads", {"large_random_4k"}, {"large_sequential", "stdio_fread"}),
        ("reread", {"small_two_epochs", "two_names"}, {"small", "large_random_4k"}),
        ("all", {"large_sequential", "mmap_only", "small"}, {"stat_only"}),
    ],
)
def test_shipped_policies(mixed, policy, some_taken, some_left):
    profile, kinds = mixed
    taken = {kinds[os.path.basename(path)] for path in planned(make_plan(profile, load_policy(policy)))}
    assert some_taken <= taken
    assert not taken & (some_left | {"written_only", "written_then_read"})


def test_code_is_not_data(tmp_path):
    code = {"a.py": b"", "a.pyc": b"", "liba.so": b"", "liba.so.1.2": b"", "tool": b"\x7fELF", "script": b"#!/bin/sh"}
    data = {"a.sounds.wav": b"", "a.so.txt": b"", "sample": b"1,2"}
    for name, content in (code | data).items():
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o777)
    assert set(map(os.path.basename, planned(make_plan(read(tmp_path), load_policy("all"))))) == set(data)


def test_an_empty_plan_names_the_policies_that_would_help():
    plan = make_plan(profile_of(["/far/away"], size=1 << 30, bytes_read=3 << 30), load_policy("small-files"))
    assert "--policy reread would stage 1 file" in plan.advice
    assert "small-reads" not in plan.advice


def test_a_quick_plan_leaves_sizes_to_the_copier(dataset, asked):
    plan = make_plan(read(dataset(size=[10, 3 << 20]).root), load_policy("small-files"), check_sizes=False)
    assert [entry.size for entry in plan.entries()] == [None, None]
    assert plan.size_limit == (2 << 20) - 1
    make_plan(read(log("mixed")), load_policy("small-files"), check_sizes=False)
    assert asked == []


@pytest.mark.parametrize(
    "rules", ["include: {size: {above: 1k}}", "include: {}\nexclude: {size: {below: 1k}}", "include: {class: streamed}"]
)
def test_a_quick_plan_looks_when_a_limit_cannot_tell(dataset, tmp_path, rules):
    data = dataset(size=[10, 3 << 20])
    (tmp_path / "policy").write_text(rules)
    assert planned(make_plan(read(data.root), load_policy(tmp_path / "policy"), check_sizes=False)) == [str(data[1])]


def test_planning_imports_nothing_heavy():
    script = """
import sys
from stager.planning.policy import load_policy
policy = load_policy("small-files")
assert "numpy" not in sys.modules
from stager.planning.plan import make_plan
from stager.profiles import read_profile
assert len(make_plan(read_profile(sys.argv[1:]), policy, check_sizes=False).chosen)
assert not {"pandas", "rich", "darshan"} & set(sys.modules)
"""
    run(sys.executable, "-c", script, log("mixed"))
