"""Slurm as sites set it up, and as users drive it."""

import json
import os

import pytest

from benchmarks import s3_server
from tests.slurm.cluster import USERS, warnings
from tests.slurm.darshan_logs import logged_names, write_log
from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.waiting import wait_until

POLICY = "--stage-policy=small-files"


def test_after_a_plugin_that_enters_a_container(cluster, data):
    plugin = cluster.new_folder() / "container.so"
    run("cc", "-shared", "-fPIC", "-o", plugin, CHECKOUT / "tests/slurm/container.c", umask=0o022)
    with cluster.plugstack(f"required {plugin}\n{cluster.plugstack_line}"):
        without_python = cluster.complete(f"HIDE={cluster.python.parent} srun {data.read}", "-N2", *data.staged)
        without_library = cluster.complete(f"HIDE=${{LD_PRELOAD%/*}} srun {data.read}", "-wn1", *data.staged)
    assert all(data.report(node) in without_python for node in cluster.nodes)
    assert warnings(without_python) == []
    assert data.report("n1", 0) in without_library
    assert "ld.so" not in without_library
    (warning,) = warnings(without_library)
    assert "must mount" in warning


def test_a_requeued_job_that_is_released_at_once_is_staged(cluster, data):
    """slurmd may still remember the job, and then runs no prolog."""
    requeue_at_once(cluster, data)


def requeue_at_once(cluster, data):
    cluster.configure(scratch=[{"path": f"{cluster.scratch}/$SLURMD_NODENAME-$SLURM_JOB_USER-$SLURM_JOB_ID"}])
    job = cluster.submit(f"pause running\n{data.read}\nsrun {data.read}", "-N2", *data.staged)
    job.reach("running")
    cluster.root("scontrol", "requeue", job.id)
    wait_until(lambda: cluster.root("squeue", "-h", "-o", "%T").stdout.strip() == "PENDING")
    # slurmd refuses a credential of the same second in which it revoked the last.
    cluster.root("scontrol", "update", f"JobId={job.id}", "StartTime=now+2")
    job.resume("running")
    assert job.wait() == "COMPLETED", job.output
    assert [job.output.count(data.report(node)) for node in cluster.nodes] == [2, 1], job.output
    assert warnings(job.output) == []
    status = json.loads(cluster.user(cluster.stager, "status", "--json", job.id).stdout)
    assert (status["attempt"], list(status["nodes"])) == (1, cluster.nodes)


def test_a_job_without_an_output_option_finds_its_darshan_logs(cluster, data, public_folder):
    folder = public_folder()
    for name in logged_names():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")
    write_log(folder / "logs", folder, "echo no output option", uid=USERS["user1"])
    cluster.configure(darshan_logs=str(folder / "logs"))
    work = cluster.new_folder()
    script = "--wrap=srun true; echo no output option"
    cluster.user("env", "-C", work, "sbatch", "--wait", POLICY, "--stage-wait=all", script)
    (output,) = [path.read_text() for path in work.glob("slurm-*.out")]
    assert "1 Darshan log" in output
    assert output.count("stager: staged ") == 1


def test_a_controller_that_does_not_answer_costs_the_job_neither_its_name_nor_its_task(cluster, data):
    commands = cluster.new_folder()
    (commands / "scontrol").write_text("#!/bin/sh\nexec sleep 600\n")
    (commands / "scontrol").chmod(0o755)
    with cluster.plugstack(f"{cluster.plugstack_line} commands={commands}"):
        output = cluster.complete('cat "$STAGER_JOB"/request*', POLICY, "--job-name=resnet", "--array=5")
    assert '"name": "resnet", "array_task": 5' in output


@pytest.mark.parametrize("line", ["URL", '{"image": "URL", "label": 1}'], ids=["plain", "JSON Lines"])
def test_the_agents_use_the_jobs_object_store_variables(cluster, data, line):
    """The store is a web server on the cluster's loopback, which wants a key in a header."""
    folder = cluster.new_folder()
    secret = s3_server.SECRET
    settings = json.dumps({"headers": {"Key": secret}})
    lines = [line.replace("URL", f"http://127.0.0.1:8123/{number}") for number in range(3)]
    (folder / "urls.txt").write_text("\n".join(lines))
    (folder / "sizes.yaml").write_text("version: 1\ninclude: [size: {at-least: 2}]")  # so planning asks the store too
    (folder / "server.py").write_text((CHECKOUT / "tests/slurm/locked_server.py").read_text())
    cluster.root("sh", "-c", f"{cluster.python} {folder}/server.py 8123 {secret} {folder}/pid >/dev/null 2>&1 &")
    wait_until((folder / "pid").exists)
    try:
        options = ["-N2", f"--stage-profile={folder}/urls.txt", "--stage-wait=all"]
        options.append(f"--stage-policy={folder}/sizes.yaml")
        job = cluster.submit("srun true; pause running", *options, variables={"FSSPEC_HTTP": settings})
        job.reach("running")
        places = [cluster.folder / name for name in ("n1/local", "n2/local", "n1/run", "n2/run", "home")]
        assert run("grep", "-rlF", "-D", "skip", secret, *places, check=False).stdout == ""
        job.resume("running")
        assert job.wait() == "COMPLETED"
    finally:
        cluster.root("kill", (folder / "pid").read_text())
    assert "staged 6 of 6 files" in job.output
    assert warnings(job.output) == []


def test_advice_for_mpirun_starts_one_mpirun(stager, tmp_path):
    (tmp_path / "mpirun").write_text("#!/bin/sh\n")
    (tmp_path / "mpirun").chmod(0o755)
    job = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "1", "SLURM_JOB_NUM_NODES": "2"}
    said = stager("run", "--dest", tmp_path, "--profile", tmp_path, "--", "mpirun", "-n", "8", "app", env=job).stderr
    assert "use: mpirun OPTIONS stager run --dest" in said
