"""No failure of stager fails a job or drains a node: the job reads from the source, with one warning."""

import pytest

from tests.slurm.cluster import warnings
from tests.slurm.darshan_logs import LOG


def unstaged_warning(cluster, data, *directives):
    output = cluster.complete(f"srun {data.read}\nsrun {data.read}", "--nodes=2", *directives)
    assert [output.count(data.report(node, 0)) for node in cluster.nodes] == [2, 2], output
    assert "Traceback" not in output
    assert len(warnings(output)) == 1, output
    return warnings(output)[0]


def test_missing_scratch(cluster, data):
    cluster.configure(scratch=[{"path": "/no/such/disk"}])
    assert "/no/such/disk" in unstaged_warning(cluster, data, *data.staged)


def test_full_scratch(cluster, data):
    disk = cluster.new_folder()
    script = f"mount -t tmpfs -o size=64k none {disk} && head -c 64k /dev/zero >{disk}/filler"
    for node in cluster.nodes:
        cluster.on_node(node, "bash", "-c", script)
    cluster.configure(scratch=[{"path": str(disk)}])
    assert str(disk) in unstaged_warning(cluster, data, *data.staged)


def test_a_broken_site_file(cluster, data):
    cluster.site_file.write_text("scratch: [")
    assert str(cluster.site_file) in unstaged_warning(cluster, data, *data.staged)


def test_a_damaged_profile(cluster, data):
    log = cluster.new_folder() / "cut.darshan"
    log.write_bytes(LOG.read_bytes()[:9000])
    assert str(log) in unstaged_warning(cluster, data, f"--stage-profile={log}", "--stage-wait=all")


def test_a_missing_manifest(cluster, data):
    assert "/no/manifest" in unstaged_warning(cluster, data, "--stage-manifest=/no/manifest", "--stage-wait=all")


@pytest.mark.parametrize("python", ["/no/such/python", "/usr/bin/python3"], ids=["no python", "no package"])
def test_a_broken_install(cluster, data, python):
    with cluster.plugstack(cluster.plugstack_line.replace(str(cluster.python), python)):
        assert "stager doctor" in unstaged_warning(cluster, data, *data.staged)


def test_the_off_switch(cluster, data):
    cluster.configure(enabled=False)
    assert "switched off" in unstaged_warning(cluster, data, *data.staged)


def test_a_partition_that_does_not_take_part(cluster, data):
    cluster.configure(partitions=["p"])
    assert "partition other" in unstaged_warning(cluster, data, "--partition=other", *data.staged)
    assert data.report("n1") in cluster.complete(data.read, *data.staged)


def test_a_site_with_no_extern_step_is_told_what_to_set(cluster, data):
    with cluster.setting("PrologFlags", None):
        assert "PrologFlags=Contain" in unstaged_warning(cluster, data, *data.staged)
        cluster.assert_clean()
        doctor = cluster.user(cluster.stager, "doctor", check=False)
    assert doctor.returncode == 1
    assert "PrologFlags=Contain" in doctor.stdout


def test_an_option_on_an_inner_srun_is_not_lost_silently(cluster, data):
    output = cluster.complete(f"srun --stage-policy=misspelt {data.read}")
    assert data.report("n1", 0) in output
    assert "give it to sbatch" in warnings(output)[0]
