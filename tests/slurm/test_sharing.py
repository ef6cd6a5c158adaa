"""Jobs and users on one node, and nodes of one job."""

import os

from tests.slurm.cluster import USERS


def job_folder(job, name="folder"):
    return (job.folder / name).read_text().strip()


def test_array_tasks_jobs_and_users_keep_their_own_copies(cluster, data):
    body = f'me=${{SLURM_ARRAY_TASK_ID:-0}}; echo "$STAGER_JOB" >folder$me; pause $me; {data.read}'
    array = cluster.submit(body, "-wn1", "--array=0-1", *data.staged)
    mine = cluster.submit(body, "-wn1", *data.staged)
    theirs = cluster.submit(body, "-wn1", *data.staged, user="user2")
    tasks = [(array, "0"), (array, "1"), (mine, "0"), (theirs, "0")]
    for job, task in tasks:
        job.reach(task)
    folders = [job_folder(job, f"folder{task}") for job, task in tasks]
    assert len(set(folders)) == 4

    look = cluster.user("srun", "-wn1", "ls", folders[0], user="user2", check=False)
    assert "Permission denied" in look.stderr
    array.resume("0")
    mine.resume("0")
    assert mine.wait() == "COMPLETED"
    for job, task in [(array, "1"), (theirs, "0")]:
        job.resume(task)
        assert job.wait() == "COMPLETED"
    assert [job.output.count(data.report("n1")) for job in (array, mine, theirs)] == [2, 1, 1]


def test_cleanup_follows_no_link(cluster, data):
    before = {path: path.read_bytes() for path in data.paths}
    folder = data.paths[0].parents[1]
    body = f'ln -s {folder} "$STAGER_JOB/folder" && ln -s {data.paths[0]} "$STAGER_JOB/file"'
    cluster.complete(body, *data.staged)
    cluster.assert_clean()
    assert {path: path.read_bytes() for path in data.paths} == before


def test_a_job_folder_replaced_by_a_link_is_not_followed(cluster, data):
    kept = cluster.new_folder() / "kept"
    cluster.complete(f'cp -a "$STAGER_JOB" {kept} && rm -rf "$STAGER_JOB" && ln -s {kept} "$STAGER_JOB"', *data.staged)
    assert list(kept.rglob(data.paths[0].name))
    for path in reversed(cluster.files_on("n1")):  # the job's own link
        path.unlink() if path.is_symlink() else path.rmdir()


def test_naming_a_file_that_the_user_may_not_read_gains_nothing(cluster, data):
    secret = data.paths[0]
    secret.write_text("for root alone")
    os.chown(secret, 0, 0)
    secret.chmod(0o600)
    job = cluster.submit(f"cat {secret}; pause read", "-wn1", *data.staged)
    job.reach("read")
    files = [path for path in cluster.files_on("n1") if path.is_file()]
    assert sum(path.suffix == ".bin" for path in files) == len(data.paths) - 1
    assert not any(b"for root alone" in path.read_bytes() for path in files)
    assert {path.lstat().st_uid for path in cluster.files_on("n1")} == {USERS["user1"]}
    assert "Permission denied" in job.output


def test_a_file_that_one_node_rewrites_is_new_on_the_other_in_the_next_step(cluster, data):
    file = data.paths[3]
    body = f"""
        srun -N1 -wn2 {data.read}
        srun -N1 -wn1 bash -c 'printf fresh | dd of={file} conv=notrunc status=none'
        srun -N1 -wn2 head -c5 {file}
    """
    before = data.report("n2")
    output = cluster.complete(body, "-N2", f"--stage-manifest={data.manifest}", "--stage-wait=all")
    assert before in output
    assert "fresh" in output
