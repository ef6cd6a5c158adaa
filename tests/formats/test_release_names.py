"""Every name in the manual of commit 3cef6f7 still works.

test_release_files.py covers the keys and columns of stored files, `plan --json`, `predict`, `records` and `calls`,
test_config.py the config's keys, and test_policy.py those of a policy.
"""

import importlib.metadata
import json
import os
import sys

import pytest

import stager as package
from stager.recording import read_recording
from tests.formats.readings import RECORDING, RELEASE, plan
from tests.formats.test_interface import interface
from tests.support import CHECKOUT
from tests.support.commands import run

SCRATCH_VARIABLES = "SLURM_TMPDIR LOCAL_SCRATCH_JOB LOCAL_SCRATCH LOCALSCRATCH LOCAL_TMPDIR LOCALWORKDIR TMPDIR"
FRAMES = {
    "files": "path size ranks processes code",
    "shared_files": "path",
    "ranks": "reads",
    "processes": "host pid command source seconds",
    "totals": "reads bytes_read",
    "operations": "",
    "times": "",
    "bandwidth": "over_run in_calls",
    "file_sizes": "by_size by_extent",
    "read_sizes": "unknown",
    "access_patterns": "consecutive sequential random",
    "kinds": "read-only write-only read-after-write write-after-read read-write metadata-only",
    "timeline": "read write",
}
SHIPPED = """configs/site.yaml configs/darshan.conf examples/apptainer.sbatch examples/profile_steps.py
examples/record-with-darshan.sbatch examples/resolver_dataset.py examples/small-files.sbatch examples/sweep.sbatch
examples/train_images.py examples/without-plugin.sbatch"""


def test_commands_options_and_functions():
    released = (RELEASE / "interface.txt").read_text().replace("default=step", "default=open")  # see the changelog
    assert set(released.splitlines()) - set(interface()) == set()


@pytest.mark.parametrize("name", ["small-files", "small-reads", "reread", "learned", "all"])
def test_policies(name):
    by_name, by_file = (
        plan(RECORDING, "--policy", policy, "--model", RELEASE / "model.json")
        for policy in (name, RELEASE / f"policies/{name}.yaml")
    )
    assert by_name["classes"] == by_file["classes"]


def test_the_worded_keys_of_a_plan(stager):
    result = json.loads(stager("plan", RECORDING, "--policy", "small-reads", "--json").stdout)
    assert result["policy"] == "small-reads" and result["advice"] and isinstance(result["warnings"], list)


def test_data_frames():
    frames = package.load_profile(RECORDING)
    for name, labels in FRAMES.items():
        assert set(labels.split()) <= {label for axis in getattr(frames, name).axes for label in axis}, name
    assert set(frames.timeline.attrs) >= {"step", "basis"}
    assert frames.start and frames.seconds > 0 and not frames.truncated and not frames.warnings
    part = frames.filter(process=frames.records.process.tolist(), kind="read-only", file="1.txt")
    assert part.files.path.tolist() == ["/mnt/released/a/1.txt"]
    assert frames.filter(rank=7).files.empty


@pytest.mark.parametrize("name", SCRATCH_VARIABLES.split())
def test_scratch_variables(stager, dataset, manifest, dest, name):
    result = stager("run", "--manifest", manifest(dataset(1)), "--", "printenv", "STAGER_JOB", env={name: dest})
    assert os.path.dirname(result.stdout) == str(dest)


def test_config_variable(stager, dataset, manifest, dest, tmp_path):
    (tmp_path / "config").write_text(json.dumps({"scratch": str(dest)}))
    command = "run", "--manifest", manifest(dataset(1)), "--", "printenv", "STAGER_JOB"
    assert os.path.dirname(stager(*command, env={"STAGER_CONFIG": tmp_path / "config"}).stdout) == str(dest)


def test_recorder_variables(stager, dataset, manifest, dest, tmp_path):
    data = dataset(1)
    library = stager("run", "--manifest", manifest(data), "--dest", dest, "--", "printenv", "LD_PRELOAD").stdout.strip()
    assert library.endswith("libstager-preload.so")

    def record(name, **settings):
        (tmp_path / name).mkdir()
        env = {"LD_PRELOAD": library, "STAGER_RECORD": tmp_path / name, **settings}
        run(sys.executable, "-S", "-c", "import sys; open(sys.argv[1], 'rb').read()", data[0], env=env)
        return tmp_path / name

    assert len(read_recording(record("counts")).calls) == 0
    assert len(read_recording(record("calls", STAGER_RECORD_CALLS=1)).calls) > 0
    assert (record("capped", STAGER_RECORD_LIMIT=1) / "incomplete").exists()


def test_extras_and_shipped_files():
    extras = importlib.metadata.metadata("slurm-stager").get_all("Provides-Extra")
    assert set(extras) >= {"s3", "dftracer", "tensorboard"}
    assert [name for name in SHIPPED.split() if not (CHECKOUT / name).exists()] == []
