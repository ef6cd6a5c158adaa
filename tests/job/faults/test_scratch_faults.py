"""Whatever happens to scratch, the job's result is right, with one warning that names the cause."""

import os
import shutil
import sys

import pytest

from stager.store.index import State
from tests.support.commands import UNPRIVILEGED, run
from tests.support.jobs import checksum


@pytest.fixture
def data(dataset):
    return dataset(200, 20_000)


def survives(job, data, cause):
    assert job.finish() == checksum(data)
    assert len(job.warnings) == 1 and cause in job.warnings[0], job.errors


def test_missing(live_job, data, manifest, tmp_path):
    job = live_job(data, "--manifest", manifest(data), "--dest", tmp_path / "not/mounted", "--wait", "all")
    survives(job, data, "not/mounted: No such file")


def test_read_only(stager, live_job, data, manifest, small_disk):
    options = [manifest(data), "--dest", small_disk("ro")]
    survives(live_job(data, "--manifest", *options), data, "read-only")
    result = stager("stage", *options, check=False)
    assert result.returncode == 1 and "read-only" in result.stderr


@pytest.mark.parametrize("options", ["size=16k", "nr_inodes=4"])
def test_too_small_for_the_index(live_job, data, manifest, small_disk, options):
    disk = small_disk(options)
    survives(live_job(data, "--manifest", manifest(data), "--dest", disk, "--wait", "all"), data, " space ")
    assert not list(disk.iterdir())


@pytest.mark.parametrize("options", ["size=1m", "nr_inodes=60"])
def test_too_small_for_the_data(stager, live_job, data, manifest, small_disk, options):
    disk = small_disk(options)
    job = live_job(data, "--manifest", manifest(data), "--dest", disk, "--wait", "all")
    survives(job, data, "no room")
    assert job.stats["hits"] > 10
    result = stager("stage", manifest(data), "--dest", small_disk(options), check=False)
    assert result.returncode == 1 and "no room" in result.stderr and str(data.root) in result.stderr


@pytest.mark.parametrize("squeeze", ["size", "nr_inodes"])
def test_filled_by_someone_else_mid_run(live_job, data, manifest, small_disk, wait_until, tmp_path, squeeze):
    disk = small_disk("size=100m,nr_inodes=5000")
    (tmp_path / "slow.yaml").write_text("opens_per_second: 100")
    slowly = {"STAGER_CONFIG": str(tmp_path / "slow.yaml")}
    job = live_job(data, "--manifest", manifest(data), "--dest", disk, "--wait", "1", env=slowly)
    room = os.statvfs(disk)
    limit = (room.f_blocks - room.f_bfree + 200) * room.f_frsize if squeeze == "size" else 5040 - room.f_ffree
    run("mount", "-o", f"remount,{squeeze}={limit}", disk)
    wait_until(job.settled)
    survives(job, data, str(disk))
    assert job.stats["hits"] and not list(disk.iterdir())


def test_deleted_mid_run(live_job, data, manifest, dest):
    job = live_job(data, "--manifest", manifest(data), "--dest", dest, "--wait", "all")
    assert job.read() == checksum(data)
    shutil.rmtree(dest)
    survives(job, data, "was deleted")
    assert not dest.exists()


def test_deleted_under_the_copier(live_job, data, manifest, dest, tmp_path, wait_until):
    (tmp_path / "slow.yaml").write_text("opens_per_second: 40")
    slowly = {"STAGER_CONFIG": str(tmp_path / "slow.yaml")}
    job = live_job(data, "--manifest", manifest(data), "--dest", dest, "--wait", "1", env=slowly)
    index = job.job.index
    shutil.rmtree(dest.rename(tmp_path / "doomed"), ignore_errors=True)
    wait_until(lambda: index.tally()[State.FAILED])
    survives(job, data, "was deleted")
    assert not dest.exists()


def test_copies_deleted_mid_run(live_job, data, manifest, dest):
    job = live_job(data, "--manifest", manifest(data), "--dest", dest, "--wait", "all")
    shutil.rmtree(job.folder / "files")
    survives(job, data, "its copy was deleted")


def test_a_broken_config_or_manifest(live_job, data, manifest, dest, tmp_path):
    (tmp_path / "bad").write_text("scrach: /tmp")
    options = ["--dest", dest, "--wait", "all"]
    survives(live_job(data, "--manifest", tmp_path / "bad", *options), data, "not a manifest")
    survives(live_job(data, "--profile", tmp_path / "gone", *options), data, "gone")
    broken = {"STAGER_CONFIG": str(tmp_path / "bad")}
    survives(live_job(data, "--manifest", manifest(data), *options, env=broken), data, "line 1: unknown key")
    assert not list(dest.iterdir())


def test_clean_opens_its_own_locked_folder_and_leaves_a_namesake_shut(stager, dataset, manifest, dest):
    stager("stage", manifest(dataset()), "--dest", dest)
    (staged,) = dest.iterdir()
    namesake = dest / f"{staged.name}-mine"
    namesake.mkdir(0)
    staged.chmod(0)
    run(*UNPRIVILEGED, sys.executable, "-m", "stager", "clean", "--dest", dest)
    assert list(dest.iterdir()) == [namesake] and namesake.stat().st_mode & 0o777 == 0
