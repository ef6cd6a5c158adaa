"""The agent is killed or stopped."""

import os
import signal

import pytest

from tests.support.jobs import checksum, children


@pytest.fixture
def copying(live_job, dataset, manifest, dest, slowfs, wait_until):
    """`copying(count)` gives a job and its data once the agent has copied that many of 100 files."""

    def start(count):
        data = dataset(100)
        shared = data.under(slowfs(data, None, io_us=20_000, slots=2).path)
        job = live_job(shared, "--manifest", manifest(shared), "--dest", dest)
        wait_until(lambda: job.agent() and job.job.index.head.ready_files >= count)
        return job, data

    return start


@pytest.mark.parametrize(("count", "number"), [(0, 9), (30, 9), (100, 9), (30, 15)])
def test_a_killed_agent_is_replaced(copying, dest, wait_until, count, number):
    job, data = copying(count)
    os.kill(first := job.agent(), number)
    wait_until(lambda: job.agent() not in (None, first) and job.settled())
    assert job.finish() == checksum(data)
    assert job.stats["hits"] == 100 and not list(dest.iterdir())
    assert len(job.warnings) == 1 and f"killed by signal {number}" in job.warnings[0]


def test_an_agent_that_is_ended_with_its_job_is_no_news(copying, dest):
    job, _ = copying(30)
    for process in (*reversed(children(job.process.pid)), job.process.pid):  # as Slurm does
        os.kill(process, signal.SIGTERM)
    assert "warning" not in job.process.communicate()[1]
    assert not list(dest.iterdir())


@pytest.mark.parametrize("count", [0, 30])
def test_a_stopped_agent_holds_nothing_up_and_gets_no_rival(copying, dest, wait_until, count):
    job, data = copying(count)
    os.kill(agent := job.agent(), signal.SIGSTOP)
    assert job.read() == checksum(data)
    assert job.agent() == agent
    assert job.finish() == checksum(data)
    assert len(job.warnings) == 1 and "copier was stopped" in job.warnings[0]
    assert not list(dest.iterdir())
    wait_until(lambda: job.agent() is None)


@pytest.mark.parametrize(("number", "cause"), [(signal.SIGKILL, "killed by signal 9"), (signal.SIGSTOP, "was stopped")])
def test_an_agent_that_has_no_plan_yet(live_job, dataset, dest, tmp_path, wait_until, number, cause):
    data = dataset()
    os.mkfifo(tmp_path / "profile")  # which never comes
    job = live_job(data, "--profile", tmp_path / "profile", "--dest", dest)
    with open(tmp_path / "profile", "w"):
        os.kill(job.agent(), number)
        wait_until(lambda: job.job.index.agent.cause)
        assert job.finish() == checksum(data)
    assert len(job.warnings) == 1 and cause in job.warnings[0]
    assert not list(dest.iterdir())


def test_the_next_run_clears_what_a_killed_one_left(copying, live_job, dataset, manifest, dest, wait_until):
    job, _ = copying(30)
    job.process.send_signal(signal.SIGSTOP)
    os.kill(job.agent(), signal.SIGKILL)
    job.process.kill()
    job.process.wait()
    assert job.folder.exists()

    data = dataset()
    rerun = live_job(data, "--manifest", manifest(data), "--dest", dest, "--wait", "all")
    wait_until(lambda: list(dest.iterdir()) == [rerun.folder])
    assert rerun.finish() == checksum(data) and not rerun.warnings
