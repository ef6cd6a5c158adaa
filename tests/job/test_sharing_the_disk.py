"""The job's own files come before copies, whoever's they are."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from stager.store.scratch import choose_tiers
from tests.support.commands import run
from tests.support.jobs import STAGER, checksum
from tests.support.users import as_user

MB = 10**6


def free(disk):
    system = os.statvfs(disk)
    return system.f_bavail * system.f_frsize


def test_eight_jobs_of_two_users_on_a_disk_for_two(dataset, manifest, small_disk, public_folder):
    data = dataset(40, MB // 2, root=public_folder() / "data")
    plan = manifest(data, data.root / "plan")
    plan.chmod(0o644)
    disk = public_folder()
    run("mount", "--bind", small_disk("size=48m"), disk)
    script = 'echo ready; read go; head -c 400000 /dev/zero > "$0" && cat "$@" | cksum && rm "$0"'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": "/"}
    try:
        staged = [STAGER, "run", "--manifest", plan, "--dest", disk, "--wait", "all", "--", "sh", "-c", script]
        jobs = [
            subprocess.Popen([*as_user(61001 + n % 2), *staged, disk / f"own{n}", *data], **pipes) for n in range(8)
        ]
        assert [job.stdout.readline() for job in jobs] == ["ready\n"] * 8
        assert free(disk) < 16 * MB
        for job in jobs:
            print(file=job.stdin, flush=True)
        expected = run("sh", "-c", 'cat "$@" | cksum', "-", *data).stdout
        assert [(job.communicate()[0], job.returncode) for job in jobs] == [(expected, 0)] * 8
        assert not os.listdir(disk)
    finally:
        run("umount", "--lazy", disk)


@pytest.mark.parametrize("cached", [False, True])
def test_copies_make_way_and_come_back(live_job, dataset, manifest, small_disk, wait_until, cached):
    data, disk = dataset(80, 200_000), small_disk("size=20m")
    cache = ["--cache", disk] if cached else []
    job = live_job(data, "--manifest", manifest(data), "--dest", disk, "--wait", "all", *cache)
    head = job.job.index.head
    assert head.ready_files == 80
    with open(disk / "checkpoint", "wb", buffering=0) as file:
        for _ in range(17):
            wait_until(lambda: free(disk) > 1.5 * MB)
            assert file.write(bytes(MB)) == MB
    assert head.ready_files < 20 and job.read() == checksum(data)
    os.unlink(disk / "checkpoint")
    wait_until(lambda: head.ready_files == 80, 60)
    assert job.finish() == checksum(data)


@pytest.mark.parametrize("writer", ["dd if=/dev/zero bs=17M count=1 of=own", "fallocate -l 17M own"])
def test_a_write_that_is_faster_than_the_agent(stager, dataset, manifest, small_disk, writer):
    data, disk = dataset(80, 200_000), small_disk("size=20m")
    stager("run", "--manifest", manifest(data), "--dest", disk, "--wait", "all", "--", *writer.split(), cwd=disk)
    assert (disk / "own").stat().st_blocks * 512 == 17 * 2**20


@pytest.mark.parametrize("call", ["open('own', 'wb', 0).write(bytes(15 << 20))", "numpy.ones(15 << 17).tofile('own')"])
def test_one_large_write_is_not_cut_short(stager, dataset, manifest, small_disk, call):
    data, disk = dataset(80, 200_000), small_disk("size=20m")
    options = ["--manifest", manifest(data), "--dest", disk, "--wait", "all"]
    stager("run", *options, "--", sys.executable, "-c", f"import numpy; {call}", cwd=disk)
    assert (disk / "own").stat().st_size == 15 << 20


def test_copies_without_a_source_stay(stager, dataset, manifest, small_disk, tmp_path):
    data, disk = dataset(20, 200_000), small_disk("size=20m")
    expected = run("cksum", *data).stdout
    stager("pack", manifest(data), "-o", tmp_path / "pack")
    shutil.rmtree(data.root)
    options = ["--manifest", tmp_path / "pack", "--dest", disk, "--check", "never"]
    script = 'dd if=/dev/zero of=own bs=1M; rm own; cksum "$@"'
    assert stager("run", *options, "--", "sh", "-c", script, "-", *data, cwd=disk).stdout == expected


def test_a_job_beyond_its_budget_leaves_the_cache_alone(stager, dataset, manifest, dest, tmp_path):
    options = ["--manifest", manifest(dataset(3)), "--dest", dest, "--cache", tmp_path / "cache", "--wait", "all"]
    stager("run", *options, "--", "true")
    stager("run", *options, "--budget", "1KB", "--", "sleep", "0.5")
    assert "3 from the cache" in stager("run", *options, "--", "true").stderr


def test_a_profiled_region_keeps_the_budget(stager, dataset, manifest, dest, tmp_path):
    data = dataset(100, 20_000)
    code = """if True:
        import os, subprocess, sys, stager
        with stager.profile("region"), open(sys.argv[1], "rb", buffering=0) as file:
            for _ in range(60_000):
                os.pread(file.fileno(), 1, 0)
        subprocess.run(["du", "-sB1", os.environ["STAGER_JOB"]])
    """
    options = ["--manifest", manifest(data), "--dest", dest, "--budget", "1MB", "--wait", "all"]
    result = stager("run", *options, "--", sys.executable, "-c", code, data[0], cwd=tmp_path)
    assert int(result.stdout.split()[0]) <= MB and "is incomplete" in result.stderr


def test_an_overlay_on_a_ram_disk_counts_as_memory(small_disk, dest):
    ram = small_disk("size=500m")
    for name in ("lower", "upper", "work"):
        (ram / name).mkdir()
    run("mount", "-t", "overlay", "-o", f"lowerdir={ram}/lower,upperdir={ram}/upper,workdir={ram}/work", "none", dest)
    try:
        assert choose_tiers(dest=str(dest), environment={"SLURM_MEM_PER_NODE": "64"})[0].byte_limit == 32 * 2**20
    finally:
        run("umount", dest)


def test_the_second_user_gets_folders_beside_the_firsts(dataset, public_folder):
    data, local = dataset(2, root=public_folder() / "data"), public_folder()
    local.chmod(0o1777)
    places = ["--dest", local / "stager", "--cache", local / "cache"]
    for user in (61001, 61002):
        result = run(
            *as_user(user), STAGER, "run", "--profile", data.root, *places, "--wait=all", "--", "cksum", *data, cwd="/"
        )
        assert "served 2 of 2" in result.stderr and "warning" not in result.stderr
    owners = {path.name: path.stat().st_uid for path in local.iterdir()}
    assert owners == {"stager": 61001, "cache": 61001, "stager-61002": 61002, "cache-61002": 61002}
    assert "cache-61002/stager-cache-61002" in run(*as_user(61002), STAGER, "clean", *places, cwd="/").stdout


def test_a_job_that_saves_and_sweeps_its_tmpdir(stager, dataset, manifest, dest, tmp_path):
    data = dataset(2)
    script = 'mkdir saved; touch $TMPDIR/model; cp -r $TMPDIR/* saved; rm -r $TMPDIR/*; cksum "$0"'
    options = ["--manifest", manifest(data), "--wait", "all"]
    result = stager("run", *options, "--", "sh", "-ec", script, data[0], cwd=tmp_path, env={"TMPDIR": dest})
    assert os.listdir(tmp_path / "saved") == ["model"] and "served 1 of 1" in result.stderr
    assert not os.listdir(dest)


def test_a_job_that_walks_its_tmpdir_finds_only_its_own_files(stager, dataset, manifest, dest, tmp_path):
    data = dataset(2)
    script = """touch $TMPDIR/.model; cp -r $TMPDIR saved; tar -cf saved.tar -C $TMPDIR .; find $TMPDIR -mindepth 1
    rmdir --ignore-fail-on-non-empty $TMPDIR; cksum <"$0" >before
    rm -r $TMPDIR; cksum <"$0" | cmp before -; mkdir $TMPDIR"""
    options = ["--manifest", manifest(data), "--wait", "all", "--", "sh", "-ec", script, data[0]]
    result = stager("run", *options, cwd=tmp_path, env={"TMPDIR": dest})
    assert result.stdout == f"{dest}/.model\n" and "served 1 of 2" in result.stderr
    assert os.listdir(tmp_path / "saved") == [".model"]
    assert run("tar", "-tf", tmp_path / "saved.tar").stdout.split() == ["./", "./.model"]


def test_what_is_kept_outlives_a_purge(stager, dataset, manifest, dest, tmp_path):
    plan, cache = manifest(dataset(3)), tmp_path / "cache"
    job = ["run", "--manifest", plan, "--dest", dest, "--cache", cache, "--wait", "all", "--", "true"]
    stager(*job)
    stager("stage", plan, "--dest", dest)
    (usage,) = cache.glob("*/usage")
    os.utime(usage, (0, 0))
    for mark in tmp_path.glob("*/*/.stager-folder"):
        mark.unlink()
    assert "3 from the cache" in stager(*job).stderr and usage.stat().st_atime > time.time() - 3600
    assert "0 copied now" in stager("stage", plan, "--dest", dest).stderr
    stager("clean", "--dest", dest, "--cache", cache)
    assert os.listdir(dest) == os.listdir(cache) == []
