"""What stager writes or says tells others nothing that they could not read, and replaces nothing of another kind."""

import os
import shutil
import sys

import pytest

from stager.recording import read_recording
from stager.util.errors import without_values
from tests.profiles.logs import log
from tests.support.commands import UNPRIVILEGED, run
from tests.support.users import GROUP, OTHER, can_read, setfacl


@pytest.fixture
def here(public_folder, monkeypatch):
    """The working folder. Its default ACL lets the other user read whatever does not ask for a private mode."""
    folder = public_folder()
    setfacl("-d", "-m", f"u:{OTHER}:rx", folder)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def data(dataset, public_folder):
    return dataset(3, root=public_folder() / "data")


def test_a_manifest_is_as_private_as_the_folder_even_if_that_closes_later(stager, here, data):
    stager("plan", data.root, "-o", "m")
    assert can_read("m")
    data[0].parent.chmod(0o711)
    for name in ("m", "new"):
        stager("plan", data.root, "-o", name)
        assert not can_read(name)


def test_a_manifest_is_as_private_as_its_profile(stager, here, data):
    stager("record", "-o", "rec", "--", "cksum", *data)
    stager("plan", "rec", "-o", "m")
    assert not can_read("m")


@pytest.mark.parametrize("entries", ["o::-", "g::r,o::-", f"u:{OTHER}:-,g::r,o::r"])
def test_planning_again_keeps_owner_group_mode_and_acl(stager, here, data, entries):
    stager("plan", data.root, "-o", "m")
    assert can_read("m")
    os.chown("m", 61001, GROUP + 1)
    setfacl("--set", f"u::rw,g::-,{entries}", "m")
    before = run("getfacl", "m").stdout
    stager("plan", data.root, "-o", "m")
    assert run("getfacl", "m").stdout == before and not can_read("m")


def test_a_manifest_that_may_not_be_written_is_not_replaced(data, manifest):
    path = manifest(data[:1])
    path.chmod(0o444)
    before = path.read_bytes()
    done = run(*UNPRIVILEGED, sys.executable, "-m", "stager", "plan", data.root, "-o", path, check=False)
    assert "Permission denied" in done.stderr and path.read_bytes() == before


def test_all_that_a_run_leaves_is_private_and_holds_no_password(stager, here, data, tmp_path):
    script = "import stager, sys\nwith stager.profile('steps'): open(sys.argv[1], 'rb').read()"
    command = [sys.executable, "-c", script, data[0], "--db=postgres://me:pw0rd@db.invalid/x"]
    options = ["--name", "job", "--dest", tmp_path, "--stats", "stats.json"]
    stager("run", *options, "--", *command, env={"XDG_STATE_HOME": here / "state"})
    left = [path for path in here.rglob("*") if path.is_file()]
    assert {path.relative_to(here).parts[0] for path in left} == {"steps", "stats.json", "state"}
    assert not any(map(can_read, left))
    assert read_recording("steps").processes[0].command[-1] == "--db=postgres://***@db.invalid/x"


def test_the_summary_replaces_only_a_summary(stager, data, manifest, tmp_path):
    def warnings(path):
        options = ["--manifest", manifest(data), "--dest", tmp_path, "--stats", path]
        return stager("run", *options, "--", "true").stderr.count("cannot write the summary")

    before = data[0].read_bytes()
    assert [warnings(path) for path in (tmp_path / "stats", tmp_path / "stats", data[0])] == [0, 0, 1]
    assert data[0].read_bytes() == before


def test_a_report_is_as_private_as_its_profile_and_shows_no_value(stager, here, data):
    shutil.copyfile(log("quirks"), "public.darshan")
    stager("report", "public.darshan", "-o", "page.html")
    assert can_read("page.html")
    stager("record", "-o", "rec", "--", "sh", "-c", ': <"$0"', data[0], "--hf-token=SECRET", "--auth", "SECRET")
    stager("report", "rec", "-o", "page.html", "--tensorboard", "events")
    events = list((here / "events").iterdir())
    assert events and not any(map(can_read, ["page.html", *events]))
    page = (here / "page.html").read_text()
    assert "--hf-token=***" in page and "SECRET" not in page


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("python train.py --lr 0.1 --resume", "python train.py --lr *** --resume"),
        ("mysql -pSECRET -u SECRET", "mysql *** -u ***"),
        ("python a/b.py wandb.key=SECRET SECRET --key=SECRET", "python a/b.py *** --key=***"),
        ("sh -c 'TOKEN=SECRET curl -H \"Bearer SECRET\"'", "sh -c *** -H ***"),
    ],
)
def test_a_command_is_shown_without_its_values(command, shown):
    assert without_values(command) == shown


@pytest.mark.parametrize(
    "words",
    [
        ["show", "a", "b\x1b[31m", "https://me:SECRET@host.invalid/x"],
        ["show", "a", "--hf-token=SECRET", "--api-key", "SECRET", "WANDB_API_KEY=SECRET"],
        ["s3://me:SECRET@host.invalid/x"],
        ["plan", "a", "--budget", "\x1b[31m https://host.invalid/x?sig=SECRET"],
    ],
)
def test_a_usage_error_shows_no_secret_and_no_control_character(stager, words):
    done = stager(*words, check=False)
    assert done.returncode == 2 and "***" in done.stderr
    assert "SECRET" not in done.stderr and "\x1b" not in done.stderr


def test_advice_in_a_jobs_log_repeats_no_value_of_its_command(stager, data, manifest, tmp_path):
    command = ["run", "--manifest", manifest(data), "--dest", tmp_path, "--", "true", "--hf-token=SECRET"]
    said = stager(*command, env={"SLURM_JOB_ID": 1, "SLURM_JOB_NUM_NODES": 2}).stderr
    assert "srun stager run" in said and "SECRET" not in said
