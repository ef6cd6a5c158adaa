import json
import sys

import pytest

from stager.slurm.facts import job_facts

ASK = """
import dataclasses, json, sys
from stager.slurm import facts
print(json.dumps(dataclasses.asdict(getattr(facts, sys.argv[1])(int(sys.argv[2])))))
"""
JOBS = {
    "per node": (
        ["-N2", "--mem=1500M", "--tmp=300", "--job-name='a NumNodes=9 b'"],
        {"name": "a NumNodes=9 b", "nodes": 2, "memory": 1500 << 20, "temporary_disk": 300 << 20, "in_array": False},
    ),
    "per cpu": (["-c2", "--mem-per-cpu=512", "--array=3"], {"nodes": 1, "memory": 1 << 30, "in_array": True}),
    "no limits": ([], {"memory": None, "temporary_disk": None}),
}


def ask(cluster, source, job):
    return json.loads(cluster.user(cluster.python, "-c", ASK, source, job.id).stdout)


@pytest.fixture(params=JOBS)
def case(request, cluster):
    directives, expected = JOBS[request.param]
    job = cluster.submit("pause running", *directives)
    job.reach("running")
    return job, expected


def test_scontrol_gives_the_facts_and_pyslurm_the_same_where_it_is_installed(cluster, case):
    job, expected = case
    facts = ask(cluster, "from_scontrol", job)
    assert expected.items() <= facts.items()
    if cluster.user(cluster.python, "-c", "import pyslurm", check=False).returncode == 0:
        assert ask(cluster, "from_pyslurm", job) == facts


def test_without_slurms_commands_the_environment_serves(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setitem(sys.modules, "pyslurm", None)
    facts = job_facts({"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "3", "SLURM_MEM_PER_NODE": "2"})
    assert (facts.nodes, facts.memory) == (3, 2 << 20)


def test_pyslurm_is_imported_only_with_a_slurm_conf(monkeypatch, tmp_path):
    (tmp_path / "pyslurm.py").write_text("raise SystemExit")  # as the real one does without it
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pyslurm", raising=False)
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.delenv("SLURM_CONF", raising=False)
    assert job_facts({"SLURM_JOB_ID": "7"}).nodes == 1
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    assert job_facts({"SLURM_JOB_ID": "7"}).nodes == 1
    (tmp_path / "slurm.conf").touch()
    with pytest.raises(SystemExit):
        job_facts({"SLURM_JOB_ID": "7"})
