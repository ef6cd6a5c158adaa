import os
import shutil

import pytest

from stager.planning.plan import make_plan
from stager.planning.policy import load_policy
from stager.profiles.extend import extend
from tests.profiles.logs import folder, log, planned, profile_of, read

ROOT = "/lustre/datasets/imagenet"


def touch(*paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"data")
    return [str(path) for path in paths]


def test_a_truncated_log_is_extended_to_its_data_set(tmp_path):
    unreachable = make_plan(read(log("imagenet-default"), remap=[(ROOT, tmp_path)]), load_policy("small-files"))
    assert "MAX_RECORDS" in unreachable.warnings[0]
    assert "not extended" in unreachable.warnings[1]
    seen = touch(*(tmp_path / path for path in planned(unreachable)))
    unseen = touch(tmp_path / "train/new/a.JPEG", tmp_path / "train/new/b.JPEG")
    touch(tmp_path / "val/c.JPEG", tmp_path / "train/notes.txt")

    profile = read(log("imagenet-default"), remap=[(ROOT, tmp_path)])
    assert profile.partial
    assert "extended the profile by 2 files" in profile.warnings[1]
    for check_sizes in (True, False):
        plan = make_plan(profile, load_policy("small-files"), check_sizes=check_sizes)
        assert planned(plan) == seen + unseen
        assert plan.profile.totals == unreachable.profile.totals


def test_a_home_folder_is_never_the_data_set(home):
    seen = touch(home / "a.png", home / "b.png", home / "set/c.png", home / "set/d.png")
    (unseen, _, _) = touch(home / "set/e.png", home / "f.png", home / "holiday/g.png")
    assert list(map(os.fsdecode, extend(profile_of(seen)).files.path)) == [*seen, unseen]


def test_a_mount_is_never_the_data_set(tmp_path, slowfs):
    touch(tmp_path / "a.png", tmp_path / "b.png", tmp_path / "c.png")
    mount = slowfs(tmp_path, preset=None).path
    profile = extend(profile_of([mount / "a.png", mount / "b.png"]))
    assert len(profile.files) == 2
    assert "whole mount" in profile.warnings[0]


def test_inferred_files_are_read_like_the_seen_ones(tmp_path):
    paths = touch(*(tmp_path / f"{number}.db" for number in range(3)))
    for path in paths:
        os.truncate(path, 8 << 20)
    profile = extend(profile_of(paths[:2], size=8 << 20, reads=4096, bytes_read=16 << 20))
    for policy in ("small-reads", "reread"):
        assert planned(make_plan(profile, load_policy(policy), check_sizes=False)) == paths


@pytest.mark.parametrize("run", ["dataloader", "dataloader-killed", "pytorch"])
def test_a_parent_without_its_workers(run, tmp_path):
    assert "give the folder" in read(log(run)).warnings[0]
    assert "each worker process writes a log" in read(shutil.copy(log(run), tmp_path)).warnings[0]


def test_a_worker_without_its_parent(tmp_path):
    assert "parent" in read(shutil.copy(max(folder("dataloader").glob("*.darshan")), tmp_path)).warnings[0]


def test_a_worker_killed_as_it_wrote_its_log_leaves_a_truncated_profile(tmp_path):
    shutil.copytree(folder("dataloader"), tmp_path / "logs")
    assert not read(tmp_path / "logs").partial
    last = max((tmp_path / "logs").glob("*.darshan"))
    last.rename(last.with_suffix(".darshan_partial"))
    profile = read(tmp_path / "logs")
    assert profile.partial
    assert last.stem in profile.warnings[0] and "close() and join()" in profile.warnings[0]
