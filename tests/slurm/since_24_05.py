"""Settings that Debian 12's Slurm lacks. Only `make test-slurm-24.11` collects this file."""

from tests.slurm.cluster import warnings
from tests.slurm.test_sites import requeue_at_once


def test_run_in_job(cluster, data):
    with cluster.setting("PrologFlags", "RunInJob"):
        job = cluster.submit(f"srun {data.read}\npause running\nsrun {data.read}", "-N2", *data.staged)
        job.reach("running")
        assert [len(cluster.agents(node)) for node in cluster.nodes] == [1, 1]
        job.resume("running")
        assert job.wait() == "COMPLETED"
        cluster.assert_clean()
        requeue_at_once(cluster, data)
        cluster.assert_clean()
    assert [job.output.count(data.report(node)) for node in cluster.nodes] == [2, 2]
    assert warnings(job.output) == []
