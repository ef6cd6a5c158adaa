import os

import pytest

from stager.slurm.command_lines import script_contains
from stager.slurm.discovery import find_logs
from tests.slurm.darshan_logs import write_log


@pytest.mark.parametrize(
    ("script", "command"),
    [
        ("srun python train.py --lr 0.1 > log", "/env/bin/python3.11 train.py --lr 0.1 "),
        ("python train.py \\\r\n   --data '/a b'\r\n", "python train.py --data /a b"),
        ('python "$HOME/train.py" --seed=${SLURM_ARRAY_TASK_ID}', "python /home/u/train.py --seed=4"),
        ("cd x && ./train.py data; date", "python3 ./train.py data"),
        ("torchrun --nproc-per-node 4 train.py", "/env/bin/python /env/bin/torchrun --nproc-per-node 4 train.py"),
        ("python -m lab.train ~/data", "python -m lab.train /home/u/data"),
    ],
)
def test_a_script_contains_its_command_line_however_it_is_typed(script, command):
    assert script_contains(script, command)


@pytest.mark.parametrize(
    ("script", "command"),
    [
        ("python train.py cats", "python train.py dogs"),
        ("python pretrain.py", "python train.py"),
        ("python $SCRIPT", "python train.py"),
        ("echo $A $B", "./simulate input"),
        ("python train.py", "python"),
        ("python train.py", ""),
    ],
)
def test_another_command_line_is_another_job(script, command):
    assert not script_contains(script, command)


def test_the_last_three_runs_of_the_last_two_weeks_are_found(tmp_path):
    for job, age in enumerate([20, 4, 3, 2, 1]):
        write_log(tmp_path, "/data", "python train.py", job=job, age_days=age)
    write_log(tmp_path, "/data", "python other.py", job=7)
    write_log(tmp_path, "/data", "python old.py", job=8, age_days=15)
    found = find_logs(str(tmp_path), "user1", "python train.py")
    assert (found.jobs, len(found.logs)) == (["4", "3", "2"], 3)
    assert find_logs(str(tmp_path), "user1", "python old.py").logs == []


def test_a_damaged_log_is_named_and_an_older_run_serves(tmp_path):
    older = write_log(tmp_path, "/data", "python train.py", job=1, age_days=1)
    damaged = write_log(tmp_path, "/data", "python train.py", job=2)
    damaged.chmod(0o600)
    os.truncate(damaged, 2000)
    found = find_logs(str(tmp_path), "user1", "python train.py")
    assert found.logs == [str(older)]
    assert found.damaged == [str(damaged)]
