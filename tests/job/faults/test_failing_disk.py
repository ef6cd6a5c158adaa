"""A scratch disk that fails or fills, at any moment, never changes the job's result."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stager.settings.request import Request
from stager.store import memory_folder
from stager.store.index import folder_name
from stager.store.layout import make_job_folder
from stager.store.scratch import inspect
from tests.support.commands import run
from tests.support.jobs import STAGER, checksum, warnings_in
from tests.support.needs import need

READER = Path(__file__).with_name("mixed_reader.py")
# `shutdown` stops whichever file system holds the path. The sync write-protects mapped pages, as write-back does.
OWN_DISK = "findmnt -no SOURCE -M {disk} | grep -q ^/dev/loop && "
FAULTS = {
    "fail": OWN_DISK + "sync -f {disk} && xfs_io -x -c shutdown {disk}",
    "fill": OWN_DISK
    + "for size in 64M 4M 256K 4K; do while fallocate -l $size {disk}/$((n+=1)); do :; done; done 2>&-",
}


@pytest.fixture
def disk(tmp_path):
    need(os.geteuid() == 0 and shutil.which("mkfs.xfs"), "root and xfsprogs")
    image, folder = tmp_path / "image", tmp_path / "disk"
    folder.mkdir()
    run("truncate", "-s", "320M", image)
    run("mkfs.xfs", "-q", image)
    run("mount", "-o", "loop", image, folder)
    yield folder
    run("umount", "--lazy", folder)
    image.unlink()


def memory_folders_of(disk):
    links = (Path(folder, "first-tier") for folder in Path("/dev/shm").glob("stager-*-index-*"))
    return [link.parent for link in links if link.is_symlink() and link.readlink().parent == disk]


@pytest.mark.parametrize(("seed", "fault"), [(seed, "fill" if seed % 4 == 3 else "fail") for seed in range(50)])
def test_at_a_seeded_moment(disk, dataset, manifest, tmp_path, fault, seed):
    chance, data, script = random.Random(seed), dataset(3, 100_000), FAULTS[fault].format(disk=disk)
    reader = sys.executable, "-S", READER
    expected = run(*reader, -1, "", *data).stdout
    plan = ["--name", "recorded"] if seed % 10 == 0 else ["--manifest", manifest(data)]
    wait = ["--wait", "all"] if seed % 3 else []
    from_outside = seed % 5 == 4  # which reaches stager's own start too
    step = -1 if from_outside else chance.randrange(int(expected.split()[1]))
    command = [STAGER, "run", *plan, *wait, "--dest", disk, "--", *reader, str(step), script, *data]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as job:
        if from_outside:
            time.sleep(chance.random() / 2)
            run("sh", "-c", script)
        output, errors = job.communicate(timeout=120)
    assert (job.returncode, output) == (0, expected), errors
    warnings = warnings_in(errors)
    assert len(warnings) <= 1, errors
    if fault == "fail" and not from_outside:
        assert "Input/output error" in warnings[0]
        assert not memory_folders_of(disk)


def test_the_disk_fails_as_a_program_starts_with_a_copy_for_its_input(disk, dataset, manifest, tmp_path):
    data = dataset(1, 100_000)
    child = f'env -u LD_PRELOAD sh -c "{FAULTS["fail"].format(disk=disk)}; LD_PRELOAD=$LD_PRELOAD exec cat"'
    script = "import subprocess, sys; (file := open(sys.argv[1], 'rb', 0)).read(10)\n"
    script += "subprocess.check_call(['sh', '-c', sys.argv[2]], stdin=file, stdout=open(sys.argv[3], 'wb'))"
    options = "--manifest", manifest(data), "--dest", disk, "--wait", "all"
    job = run(STAGER, "run", *options, "--", sys.executable, "-c", script, data[0], child, tmp_path / "read")
    assert (tmp_path / "read").read_bytes() == data[0].read_bytes()[10:]
    assert "served 1 of 1" in job.stderr and "Input/output error" in job.stderr


def test_a_read_that_the_disk_cuts_short_is_whole(dataset, manifest, dest, tmp_path):
    """The kernel gives the bytes before a bad block, and the error only to the next read. A library plays the disk."""
    source = """#define _GNU_SOURCE
        #include <errno.h>
        #include <stdarg.h>
        #include <dlfcn.h>
        #include <sys/stat.h>
        #include <sys/syscall.h>
        static long next(long number, long a, long b, long c, long d, long e, long f)
        {
            return ((long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
        }
        static int is_copy(long fd)
        {
            struct stat status;
            return !next(SYS_fstat, fd, (long)&status, 0, 0, 0, 0) && (status.st_mode & 0777) == 0400;
        }
        long read(int fd, void *data, long size)
        {
            return next(SYS_read, fd, (long)data, is_copy(fd) ? 4096 : size, 0, 0, 0);
        }
        long syscall(long number, long a, long b, long c, long d, long e, long f)
        {
            if (number == SYS_pread64 && d >= 4096 && is_copy(a)) return errno = EIO, -1;
            return next(number, a, b, c, d, e, f);
        }"""
    run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "disk.so", input=source)
    data = dataset(1, 20_000)
    script = 'LD_PRELOAD=$LD_PRELOAD:$0 dd if="$1" of="$2" bs=10000 count=1 status=none'
    options = "--manifest", manifest(data), "--dest", dest, "--wait", "all", "--stats", tmp_path / "stats"
    job = run(STAGER, "run", *options, "--", "sh", "-c", script, tmp_path / "disk.so", data[0], tmp_path / "read")
    assert (tmp_path / "read").read_bytes() == data[0].read_bytes()[:10_000]
    assert json.loads((tmp_path / "stats").read_text())["hits"] == 1
    assert f"Input/output error on {dest}" in job.stderr


def test_the_folder_in_memory_lasts_as_long_as_its_job(live_job, stager, dataset, manifest, dest, tmp_path):
    need(memory_folder.is_worthwhile(str(dest)), "a /dev/shm with 1 GiB free")
    data = dataset(3)
    job = live_job(data, "--manifest", manifest(data), "--dest", dest, "--wait", "all")
    dest.rename(tmp_path / "out-of-sight")
    stager("clean", "--dest", tmp_path)
    (tmp_path / "out-of-sight").rename(dest)
    assert len(memory_folders_of(dest)) == 1
    assert job.finish() == checksum(data)
    assert not memory_folders_of(dest)

    stager("stage", manifest(data), "--dest", dest)
    stager("clean", "--dest", tmp_path)
    assert len(memory_folders_of(dest)) == 1
    shutil.rmtree(dest)
    stager("clean", "--dest", tmp_path)
    assert not memory_folders_of(dest)


def test_a_new_folder_in_memory_is_safe_from_a_job_that_cannot_see_its_store(dest, tmp_path):
    need(memory_folder.is_worthwhile(str(dest)), "a /dev/shm with 1 GiB free")
    locks = make_job_folder(Request(check="open"), [inspect(str(dest))], folder_name("new"))
    dest.rename(tmp_path / "out-of-sight")
    memory_folder.remove_orphans()
    assert len(memory_folders_of(dest)) == 1
    locks.close()
    del locks
    memory_folder.remove_orphans()
    assert not memory_folders_of(dest)


def test_an_index_that_another_user_has_put_in_place_is_not_used(stager, dataset, manifest, dest, tmp_path):
    need(os.geteuid() == 0 and memory_folder.is_worthwhile(str(dest)), "root, and a /dev/shm with 1 GiB free")
    data = dataset(1)
    options = "--manifest", manifest(data), "--dest", dest, "--wait", "all", "--stats", tmp_path / "stats"
    stager("run", *options, "--", "sh", "-c", 'cksum "$0"; chown 61001 "$STAGER_JOB/index"; cksum "$0"', data[0])
    assert json.loads((tmp_path / "stats").read_text())["hits"] == 1
