"""--stage-outputs. The `cluster` fixture checks after each test that nothing is left on the nodes."""

import os
import shutil
from pathlib import Path

from tests.slurm.cluster import warnings
from tests.support.commands import tool
from tests.support.needs import need
from tests.support.waiting import wait_until

OPTION = "--stage-outputs=run"


def held(job):
    root = job.folder / "run"
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


def test_the_script_and_its_steps_share_a_local_folder_and_nothing_else_is_staged(cluster):
    body = 'cd "$STAGER_OUTPUTS"; pwd; printf 1 >a; srun sh -c "cat a >b"; echo "[$STAGER_JOB]"; exit 3'
    job = cluster.submit(body, OPTION)
    assert job.wait() == "FAILED" and held(job) == {"a": "1", "b": "1"}
    assert "ExitCode=3:0" in cluster.root("scontrol", "show", "job", job.id).stdout


def test_inputs_and_outputs_are_staged_together(cluster, data):
    job = cluster.submit(f'{data.read} >"$STAGER_OUTPUTS/sum"; echo "$STAGER_OUTPUTS"', "-wn1", OPTION, *data.staged)
    assert job.wait() == "COMPLETED" and held(job) == {"sum": data.report("n1") + "\n"}
    assert f"\n{cluster.scratch}/" in job.output and warnings(job.output) == []


def test_srun_alone_stages_outputs_on_each_node(cluster):
    folder = cluster.new_folder()
    write = 'echo $SLURMD_NODENAME >"$STAGER_OUTPUTS/$SLURM_PROCID"'
    done = cluster.user("env", "-C", folder, "srun", "-N2", "-n4", "--overcommit", OPTION, "sh", "-c", write)
    assert sorted(os.listdir(folder / "run")) == ["0", "1", "2", "3"]
    assert warnings(done.stderr) == [] and "from n1" in done.stderr and "from n2" in done.stderr


def test_a_sharded_checkpoint_is_saved_and_the_requeued_job_resumes(cluster):
    need(tool("python"), "PyTorch in the prefix that STAGER_TEST_TOOLS names")
    program = shutil.copy(Path(__file__).with_name("sharded.py"), cluster.new_folder())
    step = f"srun env GLOO_SOCKET_IFNAME=lo {tool('python')} {program} $PWD/meeting$SLURM_RESTART_COUNT"
    job = cluster.submit(f'{step} || exit\n[ -n "$SLURM_RESTART_COUNT" ] || pause saved', "-N2", OPTION)
    wait_until((job.folder / "saved.reached").exists, 120, "the first checkpoint")
    job.requeue()
    assert job.wait(120) == "COMPLETED", job.output
    assert all(f"rank {rank} resumes at 1 with 100000 200000" in job.output for rank in range(2)), job.output
    assert os.listdir(job.folder / "run") == ["step-2"] and len(os.listdir(job.folder / "run/step-2")) == 3
    assert warnings(job.output) == [] and job.output.count("from n2") == 2


def test_a_signal_reaches_the_script_once_and_what_it_saves_on_scancel_arrives(cluster):
    traps = """trap 'printf x >>"$STAGER_OUTPUTS/usr1"; touch told.reached' USR1"""
    traps += """; trap 'printf saved >"$STAGER_OUTPUTS/last"; exit' TERM"""
    job = cluster.submit(f"{traps}\npause running", OPTION)
    job.reach("running")
    cluster.user("scancel", "--batch", "--signal=USR1", job.id)
    job.reach("told")
    cluster.user("scancel", job.id)
    assert job.wait() == "CANCELLED" and held(job) == {"usr1": "x", "last": "saved"}


def test_a_drain_that_slurm_cuts_short_leaves_the_rest_for_a_flush(cluster):
    cluster.configure(bytes_per_second="100kB")
    job = cluster.submit('yes | head -c 9000000 >"$STAGER_OUTPUTS/model"\npause running', "-wn1", OPTION)
    job.reach("running")
    cluster.user("scancel", job.id)
    assert job.wait() == "CANCELLED" and not (job.folder / "run/model").exists()
    assert "run `stager flush`" in job.output and "on n1" in cluster.user(cluster.stager, "status").stdout
    cluster.configure()
    cluster.user("srun", "-wn1", cluster.stager, "flush")
    assert held(job) == {"model": "y\n" * 4500000}


def test_a_destination_that_fails_fails_the_job(cluster):
    job = cluster.submit('chmod 500 run; printf x >"$STAGER_OUTPUTS/f"', "-wn1", OPTION)
    assert job.wait() == "FAILED" and "Permission denied" in job.output and str(cluster.scratch) in job.output
    (job.folder / "run").chmod(0o755)
    cluster.user("srun", "-wn1", cluster.stager, "flush")
    assert held(job) == {"f": "x"}


def test_without_scratch_the_variable_names_the_destination(cluster):
    cluster.configure(scratch=[{"path": "/dev/null/none"}])
    job = cluster.submit('echo "[$STAGER_OUTPUTS]"', OPTION)
    assert job.wait() == "COMPLETED" and f"[{job.folder}/run]" in job.output and len(warnings(job.output)) == 1


def test_a_step_whose_container_would_swallow_its_outputs_is_stopped(cluster):
    hide = f'mount -t tmpfs none {cluster.scratch}; sleep 1; mkdir -p "$STAGER_OUTPUTS"; sleep 20'
    job = cluster.submit(f"srun unshare -rm sh -c '{hide}'", OPTION)
    assert job.wait() == "FAILED" and "its container does not mount" in job.output


def test_a_job_submitted_from_inside_inherits_nothing(cluster):
    inner = """sbatch --wait -o inner --wrap 'echo "[$STAGER_OUTPUTS$STAGER_OUTPUT_FOLDER$LD_PRELOAD]"'"""
    job = cluster.submit(inner, OPTION)
    assert job.wait() == "COMPLETED" and (job.folder / "inner").read_text() == "[]\n"
