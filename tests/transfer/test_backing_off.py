"""Where staging cannot win, the copier narrows and the summary says so."""

import asyncio
import contextlib
import os

from stager.transfer.copier import Caps, Copier
from stager.transfer.cores import Cores
from tests.transfer.node import Node


def test_a_single_disk(dataset, slowfs, tmp_path, monkeypatch):
    # Other tests may be filling the cores.
    monkeypatch.setattr(Cores, "are_idle", True)
    monkeypatch.setattr(Cores, "filled_by_job", False)
    files = dataset(3000, 100)
    node = Node(tmp_path, files.under(slowfs(files, "hdd").path), 2**26, planned=False)
    node.plan(sizes_known=False)

    async def copy_until_it_says_so():
        copying = asyncio.create_task(Copier(node.index, Caps(20_000, 10**9)).run(until_settled=True))
        while not copying.done() and not node.job.summary().remarks[1:]:
            await asyncio.sleep(0.1)

    with contextlib.closing(node):
        asyncio.run(copy_until_it_says_so())
        assert "backed off: the source serves one request at a time" in node.job.summary().remarks[1]


def test_a_job_that_fills_its_cores(dataset, slowfs, job):
    files = dataset(1500, 100)
    code = """
        deadline = time.monotonic() + 30
        while job_index().agent.busy_cores_ms <= 1000 and time.monotonic() < deadline:
            sum(range(100_000))
    """
    shared = files.under(slowfs(files, "hdd").path)
    with one_core():
        result = job(code, shared, plan=[(path, 100) for path in shared])
    assert "while the job kept its cores busy" in result.stderr


@contextlib.contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def test_an_ordinary_job_hears_nothing_of_it(dataset, job):
    assert "backed off" not in job("read(await_copy(paths[-1]))", dataset()).stderr
