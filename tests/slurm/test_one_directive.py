import json
import random
import shutil

from benchmarks.workloads import TRAIN
from tests.slurm.cluster import USERS, warnings
from tests.slurm.darshan_logs import logged_names, write_log
from tests.support.commands import run


def test_two_nodes_open_each_source_file_about_once_each_over_three_epochs(cluster, public_folder, cluster_slowfs):
    folder, names = public_folder(), logged_names()
    for name in names:
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "data" / name).write_bytes(random.Random(name).randbytes(3000))
    mount = cluster_slowfs(folder / "data")
    for listing, root in {"local.txt": folder / "data", "shared.txt": mount.path}.items():
        (folder / listing).write_text("".join(f"{root}/{name}\n" for name in names))
    train = shutil.copy(TRAIN, folder)
    expected = json.loads(run("python3", train, folder / "local.txt", "--epochs=3", "--compute-ms=0").stdout)
    command = f"python3 {train} {folder}/shared.txt --epochs 3 --compute-ms 12"
    write_log(folder / "logs", mount.path, command, job=900, uid=USERS["user1"])
    write_log(folder / "logs", "/elsewhere", command, job=901, uid=USERS["user2"])  # under user1's name

    cluster.configure(darshan_logs=str(folder / "logs"))
    # The pause stands for a framework's start-up.
    output = cluster.complete(f"sleep 2\nsrun {command}", "--nodes=2", "--stage-policy=small-files")
    cluster.assert_clean()

    checksums = [json.loads(line)["checksum"] for line in output.splitlines() if line.startswith("{")]
    assert checksums == [expected["checksum"]] * 2
    assert 2 * len(names) <= mount.counters()["opens"] <= 2 * len(names) * 1.25
    assert "job 900" in output
    assert "job 901" not in output
    assert warnings(output) == []


def test_a_job_with_no_profile_runs_and_says_so(cluster, data):
    output = cluster.complete(data.read, "--stage-policy=small-files", "--job-name=never-seen")
    assert data.report("n1", 0) in output
    assert "stager: " in output


def test_every_task_of_every_step_reads_copies(cluster, data):
    body = f"{data.read}\nsrun {data.read}\nsrun printenv LD_PRELOAD"
    output = cluster.complete(body, "--nodes=2", "--ntasks-per-node=3", *data.staged)
    assert (output.count(data.report("n1")), output.count(data.report("n2"))) == (4, 3)
    assert [line.count(".so") for line in output.splitlines() if line.endswith(".so")] == [1] * 6
    assert warnings(output) == []


def test_srun_and_salloc_take_the_options(cluster, data):
    for start in (["srun", "-N2", *data.staged], ["salloc", "-N2", *data.staged, "srun"]):
        result = cluster.user(*start, *data.read.split())
        assert sorted(result.stdout.splitlines()) == [data.report("n1"), data.report("n2")], result.stderr


def test_relative_paths_start_where_the_job_was_submitted(cluster, data):
    options = ["--chdir=/", "--stage-profile=files.txt", "--stage-wait=100%"]
    result = cluster.user("env", "-C", data.listing.parent, "srun", "-N2", *options, *data.read.split())
    assert sorted(result.stdout.splitlines()) == [data.report("n1"), data.report("n2")]
    assert str(data.listing) in result.stderr


def test_a_job_that_exports_nothing_is_staged(cluster, data):
    assert data.report("n1") in cluster.complete(data.read, "--export=NIL", *data.staged)


def test_the_plugin_is_inert_unless_asked(cluster):
    job = cluster.submit("srun env\npause running", "--nodes=2")
    job.reach("running")
    assert cluster.processes("stager.slurm") == []
    assert [cluster.files_on(node) for node in cluster.nodes] == [[], []]
    assert "STAGER" not in job.output
    assert "LD_PRELOAD" not in job.output
