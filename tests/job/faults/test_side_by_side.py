"""Readers, copiers and planners that meet on the same files."""

import json
import mmap
import os
import signal
import subprocess
import sys
import time
import zlib
from concurrent.futures import ProcessPoolExecutor

import pytest

from stager import Resolver
from stager.store.manifest import Entry, read_manifest, write_manifest
from tests.support.jobs import checksum, children
from tests.support.waiting import now_under

# Each reader goes round the files until all are local, and prints the checksums that it has seen.
SIXTEEN_READERS = """
import os, sys, time, zlib
from stager.client.resolver import job_index
for _ in range(16):
    if os.fork() == 0:
        seen, last = set(), False
        while not last:
            last = job_index().head.ready_files == len(sys.argv) - 1
            seen |= {zlib.crc32(open(path, "rb").read()) for path in sys.argv[1:]}
            time.sleep(0.1)
        os.write(1, f"{sorted(seen)}\\n".encode())
        os._exit(0)
for _ in range(16):
    assert os.wait()[1] == 0
"""


def test_sixteen_readers_never_see_part_of_a_slow_copy(stager, dataset, manifest, dest, tmp_path):
    data = dataset(3, 1_500_000)
    (tmp_path / "slow.yaml").write_text("bytes_per_second: 2MB")
    options = ["--manifest", manifest(data), "--dest", dest, "--stats", tmp_path / "stats"]
    readers = [sys.executable, "-c", SIXTEEN_READERS]
    job = stager("run", *options, "--", *readers, *data, env={"STAGER_CONFIG": tmp_path / "slow.yaml"})
    assert job.stdout.splitlines() == [str(sorted(zlib.crc32(path.read_bytes()) for path in data))] * 16
    stats = json.loads((tmp_path / "stats").read_text())
    assert min(stats["hits"], stats["misses"]) >= 16 * len(data)


def plan_of(writer):
    return [Entry(b"/data/%d/%d" % (writer, number), writer) for number in range(2000)]


def write_often(path, writer):
    for _ in range(20):
        write_manifest(path, plan_of(writer))


def test_writers_of_one_manifest_never_tear_it(tmp_path):
    path, plans = tmp_path / "plan", [plan_of(writer) for writer in range(4)]
    write_manifest(path, plans[0])
    with ProcessPoolExecutor(len(plans)) as pool:
        writers = [pool.submit(write_often, path, writer) for writer in range(len(plans))]
        while not all(writer.done() for writer in writers):
            assert list(read_manifest(path)) in plans
    assert [writer.exception() for writer in writers] == [None] * len(plans)
    assert list(read_manifest(path)) in plans and os.listdir(tmp_path) == ["plan"]


def test_a_paused_copier_gets_no_rival_however_old_its_files(dataset, manifest, dest, tmp_path, wait_until):
    data = dataset(30)
    (tmp_path / "slow.yaml").write_text("opens_per_second: 20")
    plan = manifest(data)
    command = [sys.executable, "-m", "stager", "stage", plan, "--dest", dest]
    with subprocess.Popen(command, env=os.environ | {"STAGER_CONFIG": str(tmp_path / "slow.yaml")}) as first:
        wait_until(lambda: now_under(dest, "*.bin"))
        (agent,) = children(first.pid)
        os.kill(agent, signal.SIGSTOP)
        try:
            time.sleep(0.2)
            for path in dest.rglob("*"):
                if path.suffix != ".bin":
                    os.utime(path, (0, 0))
            copies = sorted(dest.rglob("*.bin"))
            second = subprocess.Popen(command)
            with pytest.raises(subprocess.TimeoutExpired):
                second.wait(2)
            assert len(copies) < len(data) and sorted(dest.rglob("*.bin")) == copies
        finally:
            os.kill(agent, signal.SIGCONT)
    assert (first.returncode, second.wait()) == (0, 0)
    local = list(map(Resolver(plan, dest).resolve, data))
    assert all(path.is_relative_to(dest) for path in local) and checksum(local) == checksum(data)


def test_staging_again_leaves_open_and_mapped_copies_whole(stager, dataset, manifest, dest):
    data = dataset(2, 100_000)
    plan, before = manifest(data), [path.read_bytes() for path in data]
    stager("stage", plan, "--dest", dest)
    copies = list(map(Resolver(plan, dest).resolve, data))
    assert all(copy.is_relative_to(dest) for copy in copies)
    with open(copies[0], "rb") as unchanged, open(copies[1], "rb") as changed:
        mappings = [mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) for file in (unchanged, changed)]
        data[1].write_bytes(b"shorter")
        stager("stage", plan, "--dest", dest)
        assert [unchanged.read(), changed.read()] == before
        assert [mapping[:] for mapping in mappings] == before
    assert copies[1].read_bytes() == b"shorter"


def test_the_finished_copies_of_a_killed_job_are_not_taken_for_the_next_ones(live_job, dataset, manifest, dest):
    data = dataset()
    options = ["--manifest", manifest(data), "--dest", dest, "--wait", "all", "--check", "never"]
    killed = live_job(data, *options)
    killed.process.send_signal(signal.SIGSTOP)
    os.kill(killed.agent(), signal.SIGKILL)
    killed.process.kill()
    killed.process.wait()
    assert len(list(killed.folder.rglob("*.bin"))) == len(data)

    data[0].write_bytes(bytes(4096))
    rerun = live_job(data, *options)
    assert rerun.finish() == checksum(data) and rerun.stats["hits"] == len(data)
