"""A job that fits its limits alone fits them under stager, within the margins of docs/staging.md."""

import bisect
import contextlib
import os
import sys
import threading

import pytest

from stager.job.session import Job
from stager.settings.request import Request, scratch_at
from stager.store import memory
from stager.transfer.bandwidth import Bandwidth
from stager.transfer.cores import Cores
from stager.transfer.space import Space
from stager.transfer.warming import Warmer
from stager.util import cgroups, processes
from tests.support.commands import run
from tests.support.jobs import STAGER, checksum, warnings_in
from tests.support.users import as_user
from tests.transfer.node import Node

# Takes its descriptors, threads and memory all at once, when the copier is at work.
GREEDY = """
import os, sys, threading, time, zlib
count, paths = int(sys.argv[1]), sys.argv[2:]
threading.stack_size(2**18)
deadline = time.monotonic() + 20
while (job := os.environ.get("STAGER_JOB")) and not os.path.exists(f"{job}/files") and time.monotonic() < deadline:
    time.sleep(0.01)
memory, files, barrier = bytes(count << 22), [open(path, "rb") for path in paths[:count]], threading.Barrier(count + 1)
for _ in range(count):
    threading.Thread(target=barrier.wait, daemon=True).start()
barrier.wait()
print(zlib.crc32(b"".join(file.read() for file in files)), flush=True)
os._exit(0)
"""


@pytest.mark.parametrize(
    ("option", "values", "margin", "count"),
    [
        ("-u", range(1, 65), 12, 50),
        ("-u", range(1, 5), 0, 1),
        ("-n", range(3, 67), 0, 50),
        ("-v", range(2**14, 2**19, 2**12), 2**13, 50),
    ],
)
def test_the_tightest_ulimit(dataset, manifest, slowfs, public_folder, option, values, margin, count):
    data, dest = dataset(200, 100, root=public_folder() / "data"), public_folder()
    shared = data.under(slowfs(data, "busy-pfs").path)
    plan = manifest([(path, 100) for path in shared], data.root / "plan")
    for path in (plan, dest):
        path.chmod(0o777)

    def job(limit, files, *stager):
        shell = ["env", "MALLOC_ARENA_MAX=1", "bash", "-c", f'ulimit {option} {limit}; exec "$@"', "-"]
        return run(
            *as_user(61007), *shell, *stager, sys.executable, "-SIc", GREEDY, count, *files, check=False, cwd="/"
        )

    tightest = values[bisect.bisect(values, False, key=lambda limit: not job(limit, data).returncode)]
    result = job(tightest + margin, shared, STAGER, "run", "--manifest", plan, "--dest", dest, "--")
    assert result.stdout == f"{checksum(data[:count])}\n", result.stderr
    assert ["limit on processes" in line for line in warnings_in(result.stderr)] == [True] * (count == 1)
    assert ("stager: staged" in result.stderr) == (count > 1) and not os.listdir(dest)


@pytest.fixture
def cgroup2(tmp_path, monkeypatch):
    """The files of a job's group and of its step, as version 2 shows them."""
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "memberships").write_text("0::/job/step\n")
    for name in ("memory.max", "memory.high", "pids.max"):
        (tmp_path / "job/step" / name).write_text("max\n")
    monkeypatch.setattr(cgroups, "ROOT", str(tmp_path))
    monkeypatch.setattr(cgroups, "MEMBERSHIPS", tmp_path / "memberships")
    return tmp_path / "job"


def test_memory_that_is_left_in_a_group(cgroup2):
    (cgroup2 / "memory.max").write_text("9000000\n")
    (cgroup2 / "memory.high").write_text("8000000\n")
    (cgroup2 / "memory.stat").write_text("anon 3000000\nfile 4500000\nshmem 1000000\n")
    assert (memory.memory_limit({}), memory.free_memory()) == (8_000_000, 4_000_000)


def test_threads_follow_the_pids_group(cgroup2):
    (cgroup2 / "pids.max").write_text("500\n")
    for current, threads in ((4, 60), (204, 10), (499, 1)):
        (cgroup2 / "pids.current").write_text(f"{current}\n")
        assert processes.affordable_threads(128) == threads


def test_the_warmers_threads_follow_it_too(cgroup2, wait_until):
    (cgroup2 / "pids.max").write_text("500\n")
    (cgroup2 / "pids.current").write_text("204\n")
    warmer, before = Warmer(0, 100, Bandwidth(10**9)), set(threading.enumerate())
    for _ in range(10_000):
        warmer.look_up(b"/")
    try:
        warmer.start(32, 0)
        threads = set(threading.enumerate()) - before
        assert len(threads) == 10
        (cgroup2 / "pids.current").write_text("499\n")
        wait_until(lambda: sum(thread.is_alive() for thread in threads) == 1)
    finally:
        warmer._names.clear()


def test_an_idle_agent_keeps_no_threads_of_numpys(dataset, dest, monkeypatch, wait_until):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)  # as under the plugin
    root = str(dataset(3).root)
    job = Job.attach(Request(profiles=(root,), scratch=scratch_at(str(dest)), work_folder=root), "key")
    try:
        job.ensure_agent()
        wait_until(lambda: job.index.head.ready_files == 3, 60)
        wait_until(lambda: len(os.listdir(f"/proc/{job.started_agent}/task")) == 3, 15)
    finally:
        job.detach()


def test_the_copier_has_the_jobs_priority_only_while_the_job_waits(
    live_job, dataset, manifest, dest, slowfs, wait_until
):
    data = dataset(2000, 100)
    shared = data.under(slowfs(data, None, io_us=50_000, slots=2).path)
    job = live_job(shared[:1], "--manifest", manifest([(path, 100) for path in shared]), "--dest", dest)

    def idle_threads():
        try:
            tasks = os.listdir(f"/proc/{wait_until(job.agent)}/task")
            policies = [os.sched_getscheduler(int(task)) for task in tasks]
        except ProcessLookupError:
            return None
        return policies.count(os.SCHED_IDLE)

    wait_until(idle_threads)
    job.job.index.agent.hurry_until = 2**40
    wait_until(lambda: idle_threads() == 0, 60)
    copied = job.job.index.head.copied_files
    wait_until(lambda: job.job.index.head.copied_files > copied)
    job.job.index.agent.hurry_until = 0
    wait_until(idle_threads)
    job.finish()


def test_the_copier_holds_back_while_a_job_in_another_group_takes_what_it_leaves(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    cores, caps = Cores(), []
    for now, idle, own in ((0, 0, 0.9), (1, 0, 0.48), (2, 0, 0.06), (3, 0.4, 0.06), (4, 0, 0.48), (6, 0, 0.48)):
        cores.observe(now, idle, own)
        caps.append(cores.yielding_cores)
    assert caps == [0, 0.06, 0.06, 0, 0, 0.06]


def test_copies_on_a_ram_disk_make_way_for_the_jobs_memory(cgroup2, small_disk, dataset):
    (cgroup2 / "memory.max").write_text("8000000\n")
    node = Node(small_disk("size=100m"), dataset(30, 100_000), budget=None)
    with contextlib.closing(node):
        node.announce(range(30))
        node.settle()
        space, usage = Space(node.index, node.job.request, lambda *_: 0), node.index.tiers[0]
        for used, fewest, most in ((1_000_000, 30, 30), (5_000_000, 8, 14)):
            for _ in range(100):
                (cgroup2 / "memory.stat").write_text(f"anon {used}\nshmem {usage.bytes}\n")
                space.tick()
            assert fewest <= len(node.local) <= most
