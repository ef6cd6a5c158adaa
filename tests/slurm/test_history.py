"""One directive and no profile: the first run is recorded, and the second is staged."""

from stager.recording import read_recording
from tests.slurm.cluster import Job, warnings
from tests.support.waiting import wait_until

POLICY = "--stage-policy=small-files"


def resubmit(job):
    command = ["env", "-C", job.folder, "sbatch", "--parsable", "-o", "out", "job.sh"]
    return Job(job.cluster, job.cluster.user(*command).stdout.strip(), job.folder)


def test_the_same_script_twice_opens_each_source_file_once(cluster, data, cluster_slowfs):
    mount = cluster_slowfs(data.listing.parent, preset=None)
    data.listing.write_text(data.listing.read_text().replace(str(data.listing.parent), str(mount.path)))
    first = cluster.submit(f"pause start\n{data.read}\n{data.read}", POLICY)
    first.resume("start")
    assert first.wait() == "COMPLETED"
    learnt, opens = first.output, mount.counters()["opens"]

    (first.folder / "start.go").unlink()
    second = resubmit(first)
    second.reach("start")
    wait_until(lambda: sum(path.suffix == ".bin" for path in cluster.files_on("n1")) == 20)
    second.resume("start")
    assert second.wait() == "COMPLETED"
    cluster.assert_clean()
    assert "job.sh" in cluster.user(cluster.stager, "history").stdout

    assert "learning" in learnt
    assert learnt.count(data.report("n1", 0)) == second.output.count(data.report("n1")) == 2
    assert "planned from 1 earlier run of 'job.sh'" in second.output
    assert mount.counters()["opens"] - opens == 20
    assert warnings(learnt) == warnings(second.output) == []


def test_every_node_of_a_cancelled_job_adds_what_it_read(cluster, data):
    # Each node reads files of another kind, so the one's cannot be inferred from the other's.
    for node, paths in {"n1": data.paths[:10], "n2": data.paths[10:]}.items():
        for path in paths:
            path.with_suffix(f".{node}").hardlink_to(path)
    read = f"srun sh -c 'cksum {data.paths[0].parents[1]}/*/*.$(hostname)'"
    first = cluster.submit(f"{read}\npause end", POLICY, "--nodes=2", "--stage-wait=all")
    first.reach("end")
    cluster.user("scancel", "--signal=KILL", "--full", first.id)
    first.wait()

    first.resume("end")
    second = resubmit(first)
    assert second.wait() == "COMPLETED"
    assert "served 20 of 20 opens" in second.output
    assert warnings(second.output) == []


def test_the_tasks_of_an_array_each_stage_their_own_share(cluster, data):
    read = f"exec >$SLURM_ARRAY_TASK_ID.out; cksum {data.paths[0].parents[1]}/class$SLURM_ARRAY_TASK_ID/*"
    first = cluster.submit(read, POLICY, "--array=0-1", "--stage-wait=all", "--error=%a.err")
    first.wait()
    resubmit(first).wait()
    for task in (0, 1):
        said = (first.folder / f"{task}.err").read_text()
        assert "staged 5 of 5 files" in said
        assert "served 5 of 5 opens" in said


def test_a_history_that_cannot_be_written_is_one_warning(cluster, data):
    history = "~/.local/state/stager/history"
    try:
        output = cluster.complete(f"mkdir -p {history}; chmod 500 {history}; {data.read}", POLICY)
    finally:
        cluster.complete(f"chmod 700 {history}")
    (warning,) = warnings(output)
    assert "this run is not in the history" in warning
    assert "Permission denied" in warning


def test_a_job_that_is_also_recorded_by_hand_learns(cluster, data):
    first = cluster.submit(f"{cluster.stager} record -o rec -- srun {data.read}", POLICY, "--stage-wait=all")
    assert first.wait() == "COMPLETED"
    assert set(map(bytes, data.paths)) <= set(read_recording(first.folder / "rec").paths)
    cluster.assert_clean()
    second = resubmit(first)
    assert second.wait() == "COMPLETED"
    assert data.report("n1") in second.output
