import pytest

from tests.slurm.cluster import warnings


@pytest.fixture
def run(cluster, data):
    return f"{cluster.stager} run --manifest {data.manifest} --dest {cluster.scratch} --wait all --"


def test_tasks_on_a_node_share_one_mirror_and_the_last_one_out_cleans_up(cluster, data, run):
    task = f"bash -c 'echo $(hostname) $STAGER_JOB; sleep $((SLURM_LOCALID + 1)); {data.read}'"
    job = cluster.submit(f"srun {run} {task}\npause over", "-N2", "--ntasks-per-node=3")
    job.reach("over")
    assert [cluster.files_on(node) for node in cluster.nodes] == [[], []]
    assert [job.output.count(data.report(node)) for node in cluster.nodes] == [3, 3]
    assert len({line for line in job.output.splitlines() if line.startswith(("n1 /", "n2 /"))}) == 2
    assert warnings(job.output) == []


def test_started_once_in_a_multi_node_job_it_prints_the_srun_form(cluster, data, run):
    output = cluster.complete(f"{run} {data.read}", "-N2")
    assert data.report("n1") in output
    assert "srun" in output


def test_scancel_leaves_nothing(cluster, run):
    job = cluster.submit(f"srun {run} bash -c 'touch $(hostname).reached; sleep 60'", "-N2")
    for node in cluster.nodes:
        job.reach(node)
    cluster.user("scancel", job.id)
    assert job.wait() == "CANCELLED"


def test_containers_get_the_library_and_the_folder(cluster, data, run):
    for output in (cluster.complete(f"srun {run} env"), cluster.complete("env", *data.staged)):
        variables = dict(line.partition("=")[::2] for line in output.splitlines())
        assert variables["STAGER_JOB"] in variables["APPTAINER_BIND"]
        assert variables["APPTAINERENV_LD_PRELOAD"] == variables["LD_PRELOAD"]
