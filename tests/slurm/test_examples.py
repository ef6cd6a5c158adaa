"""The batch scripts in examples/, with only the data's path changed."""

import pytest

from tests.slurm.cluster import USERS, Job, warnings
from tests.slurm.darshan_logs import logged_names, write_log
from tests.support import CHECKOUT

TRAIN = """
import os, sys, time
from pathlib import Path

def is_copy(path):
    with open(path) as file:
        return f"\\nino:\\t{path.stat().st_ino}\\n" not in Path(f"/proc/self/fdinfo/{file.fileno()}").read_text()

paths = [path for path in Path(sys.argv[1]).rglob("*") if path.is_file()]
while not all(map(is_copy, paths)):
    time.sleep(0.2)
os.write(1, f"read {len(paths)} copies\\n".encode())
"""
# A stand-in that passes on only what Apptainer's variables name.
APPTAINER = """#!/bin/bash
shift 5
[[ ,$APPTAINER_BIND, = *,$APPTAINERENV_STAGER_JOB,* ]] || exit 9
exec env -i PATH="$PATH" LD_PRELOAD="$APPTAINERENV_LD_PRELOAD" STAGER_JOB="$APPTAINERENV_STAGER_JOB" "$@"
"""
STAGING = {"small-files": 2, "sweep": 2, "without-plugin": 8, "apptainer": 1}  # with the number of tasks


def submit(cluster, folder, name, options=(), arguments=()):
    script = (CHECKOUT / f"examples/{name}.sbatch").read_text()
    (folder / "job.sh").write_text(script.replace("/lustre/datasets/pets", str(folder / "pets")))
    path = f"PATH={folder}:{cluster.python.parent}:/usr/bin:/bin"
    sbatch = ["sbatch", "--parsable", "--open-mode=append", "-o", "out", *options, "job.sh", *arguments]
    job = Job(cluster, cluster.user("env", "-C", folder, path, *sbatch).stdout.strip(), folder)
    assert job.wait() == "COMPLETED", job.output
    return job


def test_no_example_is_left_out():
    assert {path.stem for path in CHECKOUT.glob("examples/*.sbatch")} == {*STAGING, "record-with-darshan"}


@pytest.mark.parametrize("name", STAGING)
def test_every_task_comes_to_read_copies(cluster, name):
    folder, names = cluster.new_folder(), logged_names()
    for file in names:
        (folder / "pets" / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / "pets" / file).write_text(file)
    (folder / "train.py").write_text(TRAIN)
    (folder / "apptainer").write_text(APPTAINER)
    (folder / "apptainer").chmod(0o755)
    write_log(folder / "logs", folder / "pets", f"python train.py {folder}/pets", uid=USERS["user1"])
    cluster.configure(darshan_logs=str(folder / "logs"))
    if name == "sweep":
        cluster.user(cluster.stager, "plan", folder / "pets", "-o", folder / "pets.manifest")
    options = {"sweep": ["--array=0-1"], "without-plugin": [f"--export=ALL,STAGER_CONFIG={cluster.site_file}"]}
    output = submit(cluster, folder, name, options.get(name, [])).output
    assert output.count(f"read {len(names)} copies") == STAGING[name]
    assert warnings(output) == []


def test_the_recording_script_gives_darshan_its_folder_and_settings(cluster):
    """Darshan's runtime is not packaged, so another library takes its place."""
    command = ["sh", "-ec", 'echo "$LD_PRELOAD"; ls -d "$DARSHAN_LOGPATH"/*/*/*; cat "$DARSHAN_CONFIG_PATH"']
    job = submit(
        cluster, cluster.new_folder(), "record-with-darshan", ["--export=ALL,DARSHAN_LIBRARY=libm.so.6"], command
    )
    assert job.output.startswith("libm.so.6\n")
    assert job.output.count(f"/darshan-{job.id}/") == 8
    assert job.output.endswith((CHECKOUT / "configs/darshan.conf").read_text())
