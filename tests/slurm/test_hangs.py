"""File systems that stop answering."""

from pathlib import Path

from tests.slurm.cluster import USERS, warnings
from tests.support.hanging import hung
from tests.support.waiting import wait_until


def assert_nodes_are_free(cluster):
    assert cluster.root("sinfo", "-h", "-pp", "-o", "%t").stdout.split() == ["idle"]
    wait_until(lambda: not any(map(cluster.files_on, cluster.nodes)), 20, "the copies to go")


def remove_emptied_cgroups(cluster):
    """One that holds a hung process outlasts its job."""
    for group in Path("/sys/fs/cgroup/freezer", cluster.cgroup).rglob("stager"):
        wait_until(lambda group=group: not (group / "tasks").read_text())
        group.rmdir()


def test_an_agent_that_hangs_in_the_source_drains_no_node(cluster, data, cluster_slowfs):
    mount = cluster_slowfs(data.listing.parent, preset=None, io_us=5_000_000)
    job = cluster.submit("srun true; pause running", "-N2", f"--stage-profile={mount.path}/data")
    job.reach("running")
    wait_until(lambda: mount.counters()["opens"] > 2)
    with hung(mount):
        job.resume("running")
        assert job.wait(40) == "COMPLETED"
        assert_nodes_are_free(cluster)
        assert "D" in cluster.root("ps", "-L", "-o", "state=", "-U", str(USERS["user1"])).stdout.split()
    remove_emptied_cgroups(cluster)


def test_a_home_folder_that_hangs_holds_neither_a_step_nor_the_end(cluster, data, cluster_slowfs, public_folder):
    source, home = public_folder(), cluster.folder / "home/user2"
    source.chmod(0o777)
    mount = cluster_slowfs(source, preset=None)
    moved = home.rename(home.with_name("moved"))
    home.symlink_to(mount.path)
    try:
        job = cluster.submit(f"srun true; pause running; srun {data.read}", "-N2", *data.staged, user="user2")
        job.reach("running")
        with hung(mount):
            job.resume("running")
            assert job.wait() == "COMPLETED"
            assert_nodes_are_free(cluster)
    finally:
        home.unlink()
        moved.rename(home)
    remove_emptied_cgroups(cluster)
    assert all(data.report(node) in job.output for node in cluster.nodes), job.output
    (warning,) = warnings(job.output)
    assert "home folder does not answer" in warning
