import json
import sys
from pathlib import Path

import pytest

from stager.slurm.facts import JobFacts, from_controller, from_task, parse_scontrol
from stager.slurm.job_record import JobRecord
from stager.util.errors import StagerError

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
    job = cluster.submit("env -0 >variables; pause running", *directives)
    job.reach("running")
    return job, expected


def test_the_controller_and_a_tasks_variables_give_the_facts(cluster, case):
    job, expected = case
    facts = ask(cluster, "from_controller", job)
    assert expected.items() <= facts.items()
    variables = dict(entry.split("=", 1) for entry in (job.folder / "variables").read_text().split("\0")[:-1])
    assert from_task(variables) == JobFacts(**facts | {"temporary_disk": None})


@pytest.mark.parametrize("release", ["22.05", "24.11", "26.05"])
def test_each_releases_scontrol_output(release):
    """The samples are `scontrol show job` on a test cluster, for the jobs that these values describe."""
    listing = Path(__file__).with_name("scontrol").joinpath(f"{release}.txt").read_text()
    assert [parse_scontrol(job, listing) for job in range(1, 7)] == [
        JobFacts("per-node", 2, 300 << 20, 200 << 20, has_script=True),
        JobFacts("per-cpu", 1, 2 * 50 << 20, in_array=True, array_task=3, has_script=True),
        JobFacts("per-gpu", 2, 2 * 100 << 20, has_script=True),
        JobFacts("first-part", 1, 10 << 20, has_script=True),
        JobFacts("second-part", 1, 20 << 20, has_script=True),
        JobFacts("no-script", 1, 30 << 20),
    ]


def test_a_tasks_variables_may_give_memory_per_gpu_or_be_damaged():
    facts = from_task({"SLURM_MEM_PER_GPU": "100", "SLURM_GPUS_ON_NODE": "2", "SLURM_JOB_NUM_NODES": "x"})
    assert (facts.nodes, facts.memory) == (1, 200 << 20)


@pytest.mark.parametrize(("whole", "expected"), [(None, "7"), ("7", "7+0"), ("6", "7")])
def test_sbcast_is_aimed_at_one_part_of_a_heterogeneous_job(whole, expected):
    assert JobRecord({}, {"SLURM_JOB_ID": "7", "SLURM_HET_JOB_ID": whole}, {}).sbcast_id == expected


def test_pyslurm_is_imported_only_with_a_slurm_conf(monkeypatch, tmp_path):
    (tmp_path / "pyslurm.py").write_text("raise SystemExit")  # as the real one does without it
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pyslurm", raising=False)
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.delenv("SLURM_CONF", raising=False)
    with pytest.raises(StagerError, match="scontrol"):
        from_controller(7)
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    with pytest.raises(StagerError, match="scontrol"):
        from_controller(7)
    (tmp_path / "slurm.conf").touch()
    with pytest.raises(SystemExit):
        from_controller(7)
