import json
import os
import shlex
import sys
from dataclasses import replace

import pytest

import stager as library
from stager.planning.model_file import load_model
from stager.planning.plan import make_plan
from stager.planning.policy import load_policy
from stager.profiles.pace import Pace
from stager.profiles.table import Files, Profile, Totals
from stager.util.mounts import mount_of
from tests.calibration.models import ELSEWHERE, model_of
from tests.profiles.logs import log, planned
from tests.support.commands import run

JOB = """
import glob, os, random, sys
root, rng = sys.argv[1], random.Random(0)
for path in sorted(glob.glob(root + "/class*/*")):
    open(path, "rb").read()
table = os.open(root + "/table", os.O_RDONLY)
for _ in range(1000):
    os.pread(table, 100, rng.randrange(8_000_000))
with open(root + "/stream", "rb") as file:
    while file.read(1 << 20):
        pass
"""


@pytest.fixture
def job(dataset):
    root = dataset(count=10, size=100_000).root
    for name in ("table", "stream"):
        (root / name).write_bytes(os.urandom(8_000_000))
    return [sys.executable, "-I", "-S", "-c", JOB, root]


@pytest.fixture
def recording(stager, job, tmp_path):
    stager("record", "-o", tmp_path / "recording", "--", *job)
    return tmp_path / "recording"


def whole_files(count, size, readers=1):
    paths = [b"/far/%d" % number for number in range(count)]
    files = Files.of(paths, size=size, extent=size, bytes_read=size, measured=True, opens=1, reads=1)
    return Profile(files, Totals.of(files), pace=Pace(readers))


def learned(profile, **options):
    return make_plan(profile, load_policy("learned"), model=load_model(ELSEWHERE), check_sizes=False, **options)


def test_the_plan_gives_a_reason_for_each_class_and_the_gain(stager, recording, tmp_path):
    command = ["plan", recording, "--policy", "learned", "--model", model_of(tmp_path)]
    summary = json.loads(stager(*command, "--json").stdout)
    groups = {(group["class"], group["verdict"]): group for group in summary["predicted"]["groups"]}
    assert groups["small", "staged"]["files"] >= 10
    assert groups["streamed", "copy costs more"]["net_seconds"] < 0
    assert groups["small-reads", "staged"]["net_seconds"] == pytest.approx(0.75, rel=0.2)
    staged = sum(group["net_seconds"] for group in groups.values() if group["verdict"] == "staged")
    assert summary["predicted"]["net_seconds"] == pytest.approx(staged, abs=1e-4)

    output = stager(*command, cwd=tmp_path, env={"COLUMNS": 80}).stdout
    *text, again, to_run = output.splitlines()
    assert all(words in output for words in ("copy costs more", "1 not worth it", "Gain ", "keeps"))
    assert max(len(line) for line in text if str(tmp_path) not in line) <= 80
    assert "--wait all" in to_run
    stager(*shlex.split(again)[1:], cwd=tmp_path)
    assert "stream\n" not in stager("show", tmp_path / "job.manifest", "--paths").stdout


def test_a_budget_goes_to_the_most_seconds_per_byte(stager, job, recording, tmp_path):
    options = ["--policy", "learned", "--model", model_of(tmp_path), "--budget", "8.31MB", "-o", tmp_path / "m"]
    stager("plan", recording, *options)
    chosen = stager("show", tmp_path / "m", "--paths").stdout.splitlines()
    assert [path for path in chosen if path.startswith(str(job[-1]))] == [f"{job[-1]}/table"]


def test_a_plan_says_when_staging_does_not_pay():
    plan = learned(whole_files(3, 5_000_000))
    assert planned(plan) == []
    assert "does not pay: reading locally would save" in plan.advice
    assert "no faster" in learned(whole_files(3, 50_000_000)).advice


def test_another_policy_keeps_its_choice_and_gets_a_prediction():
    plan = make_plan(whole_files(3, 5_000_000), load_policy("all"), model=load_model(ELSEWHERE), check_sizes=False)
    assert len(plan.chosen) == 3
    assert "does not pay" in str(plan.gain)


def test_readers_wait_side_by_side():
    alone, four = (learned(whole_files(100, 1000, readers)).gain.saved for readers in (1, 4))
    assert four == pytest.approx(alone / 4, rel=0.01)


def test_a_header_read_does_not_pass_for_a_small_file(tmp_path):
    with open(tmp_path / "video", "wb") as file:
        file.truncate(100_000_000)
    files = Files.of([bytes(tmp_path / "video")], size=4096, extent=4096, bytes_read=4096, opens=1, reads=1)
    assert planned(learned(Profile(files, Totals.of(files)))) == []


def test_other_storage_and_unmeasured_ranges_are_warned_of(stager, dataset, tmp_path):
    def warnings(model):
        return json.loads(stager("plan", root, "--policy=learned", "--model", model, "--json").stdout)["warnings"]

    root = dataset().root
    assert warnings(model_of(tmp_path)) == []
    assert "measured other storage (/lustre, lustre)" in warnings(ELSEWHERE)[0]
    assert "other local storage" in learned(whole_files(1, 1000), scratch="/dev/shm").warnings[0]
    (warning,) = learned(whole_files(2, 10**9, readers=64)).warnings
    assert "2 files above 64.0 MB" in warning
    assert "64 readers" in warning


def test_planning_asks_the_source_about_one_file_only(slowfs, dataset, tmp_path):
    data = dataset(count=64)
    mount = slowfs(data.root, None)
    (tmp_path / "link").symlink_to(mount.path)
    paths = [bytes(tmp_path / "link" / path.relative_to(data.root)) for path in data.root.glob("*/*")]
    files = Files.of(paths, size=100, extent=100, bytes_read=100, measured=True, opens=1, reads=1)
    (warning,) = learned(Profile(files, Totals.of(files))).warnings
    assert f"that of these files ({mount.path}, fuse" in warning
    assert 0 < mount.counters()["stats"] < 16


def test_one_file_on_other_storage_among_many_is_no_cause_for_a_warning():
    profile = whole_files(100, 1000)
    profile.files.path[0] = os.fsencode(__file__)
    model = load_model(ELSEWHERE)
    model = replace(model, shared=model.shared._replace(mount=mount_of("/dev/shm")))
    profile.files.path[1:] = [b"/dev/shm/%d" % number for number in range(99)]
    assert make_plan(profile, load_policy("learned"), model=model, check_sizes=False).warnings == []


def test_without_a_model_plan_fails_and_a_job_runs_on(stager, recording, job):
    assert "stager calibrate" in stager("plan", recording, "--policy=learned", check=False).stderr
    result = stager("run", "--profile", recording, "--policy=learned", "--wait=all", "--", *job)
    assert "warning: no storage model" in result.stderr


def test_a_named_job_learns_and_is_staged_by_the_site_files_model(stager, job, tmp_path):
    model_of(tmp_path)
    (tmp_path / "site.yaml").write_text("model: model.json\n")
    options = ["--name=job", "--policy=learned", "--wait=all", "--dest", tmp_path, "--stats", tmp_path / "stats"]
    for _ in range(2):
        result = stager("run", *options, "--", *job, env={"STAGER_CONFIG": tmp_path / "site.yaml"})
    stats = json.loads((tmp_path / "stats").read_text())
    assert 9_000_000 <= stats["staged_bytes"] < 10_000_000
    assert stats["hits"] >= 11
    assert "predicted gain: about" in result.stderr


def test_features_and_predictions_are_a_data_frame(job, recording, tmp_path):
    frame = library.predict(recording, model_of(tmp_path))
    table, stream = (frame.loc[f"{job[-1]}/{name}"] for name in ("table", "stream"))
    assert (table["class"], table["faster"], table.reads_per_open) == ("small-reads", "local", 1000)
    assert table.consecutive < 0.01
    assert stream.consecutive == 1
    assert stream.net_seconds < 0 < stream.saved_seconds


def test_a_darshan_log_gives_the_same_features():
    frame = library.predict(log("malware"), ELSEWHERE)
    assert len(frame) > 10_000
    assert frame.consecutive.median() == frame.passes_per_open.median() == frame.readers.median() == 1


def test_predicting_needs_neither_scikit_learn_nor_pandas(dataset):
    plan = ["-m", "stager", "plan", dataset().root, "--policy=learned", "--model", ELSEWHERE]
    imported = run(sys.executable, "-X", "importtime", *plan).stderr
    assert "stager.planning.prediction" in imported
    assert not any(name in imported for name in ("sklearn", "pandas", "scipy"))
