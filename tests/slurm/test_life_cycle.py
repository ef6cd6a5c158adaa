"""However a job ends, nothing is left. The `cluster` fixture checks that after each test."""

import re

import pytest

from tests.slurm.cluster import warnings
from tests.support.waiting import wait_until


@pytest.fixture
def job(cluster, data):
    """A two-node job, staged and paused before its last step."""
    job = cluster.submit(f"srun true\npause running\nsrun {data.read}\nexit $(cat status)", "-N2", *data.staged)
    job.reach("running")
    (job.folder / "status").write_text("0")
    assert all(len(cluster.files_on(node)) > 20 and len(cluster.agents(node)) == 1 for node in cluster.nodes)
    return job


def finishes_staged(job, data):
    job.resume("running")
    assert job.wait() == "COMPLETED"
    assert data.report("n1") in job.output
    assert data.report("n2") in job.output


def end_slurms_own_orphans(cluster, command):
    """Slurm loses a step's processes with its slurmstepd. All else must be gone while those still run."""
    wait_until(lambda: all(re.fullmatch(rf"\d+ ({command})", str(left)) for left in cluster.leftovers()))
    cluster.root("kill", "-9", *cluster.processes(f"^({command})$"), check=False)


def test_the_agent_is_wholly_the_user_and_inside_the_jobs_cgroup(cluster, job, data):
    (agent,) = cluster.agents("n2")
    status = cluster.root("cat", f"/proc/{agent}/status").stdout
    assert "Uid:\t4241\t4241\t4241\t4241\nGid:\t4241\t4241\t4241\t4241\n" in status
    assert "Groups:\t4241 4243" in status
    assert "CapPrm:\t0000000000000000" in status
    assert f"job_{job.id}/stager" in cluster.root("cat", f"/proc/{agent}/cgroup").stdout
    finishes_staged(job, data)
    assert warnings(job.output) == []


def test_the_scripts_end_stops_the_agent_before_slurm_has_to(cluster, data):
    job = cluster.submit("pause running", *data.staged)
    job.reach("running")
    assert cluster.agents()
    controller = cluster.processes(r"^\S*slurmctld")
    cluster.root("kill", "-STOP", *controller)  # so that nothing tells the node to end the job
    try:
        job.resume("running")
        wait_until(lambda: not cluster.agents(), 8, "the agent to stop")
    finally:
        cluster.root("kill", "-CONT", *controller)
    assert job.wait() == "COMPLETED"
    assert warnings(job.output) == []


def test_failure(job):
    (job.folder / "status").write_text("3")
    job.resume("running")
    assert job.wait() == "FAILED"


def test_scancel(cluster, job):
    cluster.user("scancel", job.id)
    assert job.wait() == "CANCELLED"


def test_requeue_cleans_up_and_stages_anew(cluster, job, data):
    job.requeue()
    finishes_staged(job, data)


def test_the_next_step_restarts_a_killed_agent(cluster, job, data):
    cluster.root("kill", "-9", *cluster.agents())
    data.paths[0].write_bytes(b"only a new agent would copy this")
    finishes_staged(job, data)
    assert len(warnings(job.output)) == 1


def test_a_killed_extern_slurmstepd_takes_the_agent_along(cluster, job, data):
    cluster.root("kill", "-9", *cluster.processes(rf"slurmstepd: \[{job.id}\.extern"))
    wait_until(lambda: not cluster.agents())
    finishes_staged(job, data)
    end_slurms_own_orphans(cluster, "sleep 100000000")


def test_a_killed_batch_slurmstepd(cluster, job):
    cluster.root("kill", "-9", *cluster.processes(rf"slurmstepd: \[{job.id}\.batch"))
    cluster.user("scancel", job.id)
    assert job.wait() == "CANCELLED"
    end_slurms_own_orphans(cluster, r"/bin/bash \S+/slurm_script|sleep 0.05")


def test_after_usr1_the_job_runs_on_and_its_next_step_is_staged(cluster, job, data):
    cluster.user("scancel", "-s", "USR1", job.id)
    data.paths[0].write_bytes(b"only a living agent would copy this")
    finishes_staged(job, data)


def test_time_out(cluster, data):
    """Slurm looks at time limits twice a minute."""
    job = cluster.submit("srun true; pause running", "-N2", "-t5", *data.staged)
    job.reach("running")
    assert all(cluster.files_on(node) and cluster.agents(node) for node in cluster.nodes)
    cluster.root("scontrol", "update", f"JobId={job.id}", "EndTime=now+2")
    assert job.wait(timeout=90) == "TIMEOUT"
