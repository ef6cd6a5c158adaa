"""`stager stage` exits 1 and names what it could not copy, and running it again needs no cleaning by hand."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from stager import Resolver
from tests.support.commands import run
from tests.support.jobs import checksum, warnings_in
from tests.support.waiting import now_under


@pytest.fixture
def data(dataset):
    return dataset(60, 20_000)


@pytest.fixture
def plan(manifest, data):
    return manifest(data)


@pytest.fixture
def interrupted(plan, tmp_path, wait_until):
    """`interrupted(dest, fault)` calls `fault` after the first copies, and gives the message of the failed command."""
    (tmp_path / "slow.yaml").write_text("opens_per_second: 20")

    def stage(dest, fault):
        command = [sys.executable, "-m", "stager", "stage", plan, "--dest", dest]
        env = os.environ | {"STAGER_CONFIG": str(tmp_path / "slow.yaml")}
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
            wait_until(lambda: now_under(dest, "*.bin"))
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            try:
                fault()
            finally:
                process.send_signal(signal.SIGCONT)
            message = process.communicate(timeout=60)[1]
        assert process.returncode == 1 and not warnings_in(message), message
        return message

    return stage


@pytest.fixture
def rerun_copies_all(stager, plan, data):
    def rerun(dest):
        stager("stage", plan, "--dest", dest)
        copies = list(map(Resolver(plan, dest).resolve, data))
        assert all(copy.is_relative_to(dest) for copy in copies) and checksum(copies) == checksum(data)

    return rerun


@pytest.mark.parametrize("squeeze", ["size", "nr_inodes"])
def test_scratch_fills_up(interrupted, rerun_copies_all, data, small_disk, squeeze):
    disk = small_disk("size=100m,nr_inodes=5000")

    def fill():
        room = os.statvfs(disk)
        used = (room.f_blocks - room.f_bfree) * room.f_frsize if squeeze == "size" else room.f_files - room.f_ffree
        run("mount", "-o", f"remount,{squeeze}={used}", disk)

    assert f".bin: No space left on device on {disk}" in interrupted(disk, fill)
    run("mount", "-o", "remount,size=100m,nr_inodes=5000", disk)
    rerun_copies_all(disk)


def test_scratch_is_deleted(interrupted, rerun_copies_all, dest):
    assert f".bin: No such file or directory on {dest}" in interrupted(dest, lambda: shutil.rmtree(dest))
    rerun_copies_all(dest)


def test_a_planned_file_vanishes(interrupted, rerun_copies_all, data, dest, tmp_path):
    assert f"{data[-1]}: No such file" in interrupted(dest, lambda: data[-1].rename(tmp_path / "away"))
    (tmp_path / "away").rename(data[-1])
    rerun_copies_all(dest)


@pytest.mark.parametrize("deleted", [["files/**/class1"], ["files", "incoming"]], ids=["copies", "folders"])
def test_a_cleaner_has_been_through_scratch(stager, rerun_copies_all, plan, dest, deleted):
    stager("stage", plan, "--dest", dest)
    for pattern in deleted:
        (folder,) = dest.glob(f"*/{pattern}")
        shutil.rmtree(folder)
    rerun_copies_all(dest)


def test_the_source_hangs(stager, dataset, manifest, dest, slowfs):
    data = dataset(1)
    stuck = data.under(slowfs(data, None, io_us=25_000_000).path)
    result = stager("stage", manifest(stuck), "--dest", dest, check=False)
    assert result.returncode == 1 and f"{stuck[0]}: the source does not answer" in result.stderr
