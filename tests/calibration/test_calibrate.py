import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from stager.calibration import pool, survey, writing
from stager.calibration.bench import QUICK, open_bench
from stager.calibration.cases import Case, draw_cases
from stager.calibration.fio import time_cases
from stager.calibration.interrupts import unwinding_on_signals
from stager.calibration.pool import Pool, files_for, work_folder, write_files
from stager.cli import main
from stager.planning.model_file import load_model
from stager.store.folders import make_marked
from tests.support.needs import need
from tests.support.waiting import now_under

MAIN = "import sys, stager.cli; sys.exit(stager.cli.main(sys.argv[1:]))"
FEW_WRITES = f"import stager.calibration.writing as writing; writing._MOST_CASES = 0; {MAIN}"


@pytest.fixture(autouse=True)
def fio():
    need(shutil.which("fio"), "fio")


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


@pytest.fixture
def local(tmp_path):
    """Under a name that fio's own options could not hold."""
    (tmp_path / "lo cal: [b]").mkdir()
    return tmp_path / "lo cal: [b]"


def test_a_calibration_finds_the_emulated_delays_and_leaves_nothing(
    slowfs, store, local, tmp_path, monkeypatch, capsys
):
    # A count of cases ends it, and not the clock, so that a busy machine only makes it slower.
    monkeypatch.setattr(survey, "_MOST_CASES", 21)
    monkeypatch.setattr(writing, "_MOST_CASES", 21)
    monkeypatch.setattr(writing, "_LONGEST_SHARE", 0)
    monkeypatch.setattr(survey, "_MOST_IN_A_BATCH", 7)
    monkeypatch.setattr(survey, "draw_cases", lambda *given, longest, seed: draw_cases(*given, 0.1, seed))
    monkeypatch.setenv("COLUMNS", "200")
    written, measure_writes = [], survey.measure_writes

    def count_writes(*given):
        cases = measure_writes(*given)
        written.append(mount.counters()["written_bytes"])
        return cases

    monkeypatch.setattr(survey, "measure_writes", count_writes)
    mount = slowfs(store, "pfs", meta_us=3000, io_us=3000)
    (store / "mine").write_text("kept")
    options = ["--quick", "--time=600", "--space=16MiB", "--readers=2", f"--output={tmp_path}/model.json"]
    assert main(["calibrate", f"--shared={mount.path}", f"--local={local}", *options]) == 0
    result = capsys.readouterr()
    assert all(words in result.out for words in ("always the commonest answer", "by importance", "Writes"))
    assert "timing the copier" in result.err
    assert (os.listdir(store), os.listdir(local)) == (["mine"], [])
    assert mount.counters()["written_bytes"] - written[0] <= 16 << 20  # each write case removes its own files

    model = load_model(tmp_path / "model.json")
    assert model.shared.folder == str(mount.path)
    assert min(model.shared.lookup_seconds, model.shared.stat_seconds) >= 0.003
    assert model.measurements["tiers"]["shared"]["cold"]
    assert model.ranges["readers"] == model.writes.ranges["writers"] == [1, 2]
    assert all(len(case["shared"]) == 2 and min(case["shared"]) > 0.006 for case in model.measurements["write_cases"])
    assert all(len(case["shared"]) == 2 and min(case["shared"]) > 0.005 for case in model.measurements["cases"])


def test_the_copier_is_timed_only_on_files_that_it_does_not_put_off(store, local, monkeypatch):
    def youngest(shared, _local, files, *_):
        return min(time.time() - os.stat(f"{shared}/{file.name}").st_ctime for file in files)

    monkeypatch.setattr(survey, "time_copy", youngest)
    with open_bench(str(store), str(local), QUICK._replace(seconds=600, readers=1), print) as bench:
        bench.lay_out(files_for([1024, 2048], 1, 1))
        assert next(survey._copies(bench)) >= 1.99


def test_a_signal_while_fio_starts_does_not_leave_it_running(store, monkeypatch):
    started = []

    class Interrupted(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)
            signal.raise_signal(signal.SIGTERM)

    files = Pool(write_files(str(store), sorted(files_for([], 1, 1)), 1, time.monotonic() + 60))
    monkeypatch.setattr(subprocess, "Popen", Interrupted)
    with pytest.raises(SystemExit), unwinding_on_signals():
        time_cases(str(store), files, [Case(4096, 512, 8, 1, "start", 1)], seed=0, timeout=60)
    assert started[0].returncode is not None


def test_fio_opens_each_file_cold_and_tells_the_cases_apart(slowfs, store):
    files = Pool(write_files(str(store), sorted(files_for([4 << 20], 2, 1)), 2, time.monotonic() + 60))
    mount = slowfs(store, None, io_us=10_000)
    cases = [Case(4 << 20, 4096, 10, 10, "forward", 2, opens=2), Case(4096, 512, 8, 1, "start", 2, opens=3)]
    ten_requests, one_request = time_cases(str(mount.path), files, cases, seed=0, timeout=60)
    assert ten_requests > 0.098
    assert 0.009 < one_request < ten_requests
    assert mount.counters()["reads"] == 2 * (20 + 3 + 3)  # each reader's two cases, and its three markers


def test_a_baseline_replays_the_jobs_mix(stager, slowfs, store, local, dataset, tmp_path):
    data = dataset(size=[20_000] * 30 + [40_000_000])
    stager("record", "-o", tmp_path / "recording", "--", "sha1sum", *data)
    command = ["calibrate", "--shared", slowfs(store, "busy-pfs").path, "--local", local, "--space=16MiB", "--quick"]
    command += ["--time=600"]  # only a bound
    baseline = json.loads(stager(*command, "--profile", tmp_path / "recording", "--json").stdout)["baseline"]
    assert baseline["job"]["bytes"] == pytest.approx(40_600_000, rel=0.01)
    assert baseline["job"]["other_seconds"] > 0
    assert baseline["shared"]["seconds"] > 30 * 0.015
    output = stager(*command, "--profile", dataset().root, env={"COLUMNS": 200}).stdout
    assert all(words in output for words in ("20 files", "gives this mix", "times as fast"))
    assert os.listdir(store) == os.listdir(local) == []


def test_it_says_when_the_cache_cannot_be_emptied(stager, dataset, store, local, tmp_path):
    (tmp_path / "deaf.c").write_text("int posix_fadvise64(void) { return 0; }")
    subprocess.run(["cc", "-shared", "-o", tmp_path / "deaf.so", tmp_path / "deaf.c"], check=True)
    need(subprocess.check_output(["stat", "-fc%T", store]) != b"tmpfs\n", "a temporary folder on a disk")
    options = ["--shared", store, "--local", local, "--profile", dataset(2, 1 << 20).root, "--quick", "--json"]
    warnings = json.loads(stager("calibrate", *options, env={"LD_PRELOAD": tmp_path / "deaf.so"}).stdout)["warnings"]
    assert sum("cache could not be kept out" in warning for warning in warnings) == 2
    assert "one file system" in warnings[0]


@pytest.mark.parametrize(
    ("number", "step"),
    [
        (signal.SIGTERM, "writing, "),
        (signal.SIGINT, "writing test"),
        (signal.SIGINT, "copier"),
        (signal.SIGTERM, "fio,"),
    ],
)
def test_an_interrupted_calibration_leaves_no_file_and_no_fio(slowfs, wait_until, store, local, tmp_path, number, step):
    (temporary := tmp_path / "tmp").mkdir()
    command = [
        sys.executable,
        "-c",
        FEW_WRITES if step != "writing, " else MAIN,
        "calibrate",
        "--shared",
        slowfs(store, "pfs").path,
        "--local",
        local,
    ]
    command += ["--space=16MiB", "--readers=2", "--quick", "--time=600", "-o", tmp_path / "m"]
    options = {"env": os.environ | {"TMPDIR": str(temporary)}, "stderr": subprocess.PIPE, "text": True}
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a suite that runs in the background ignores it
    with subprocess.Popen(command, start_new_session=True, preexec_fn=heed, **options) as process:
        next(line for line in process.stderr if step in line)
        if step == "writing, ":
            wait_until(lambda: now_under(store, "writes/0/*"))
        elif step == "fio,":
            wait_until(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text)
        elif step == "copier":
            wait_until(lambda: now_under(local, "copies-*/incoming") or list(temporary.iterdir()))
        process.send_signal(number)
        assert process.wait() in (128 + number, -number)
    assert os.listdir(store) == os.listdir(local) == os.listdir(temporary) == []
    assert not (tmp_path / "m").exists()
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_an_interrupt_waits_for_the_clean_up(store, monkeypatch):
    monkeypatch.setattr(pool, "empty", lambda *_: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit), unwinding_on_signals(), work_folder(str(store), 1, 1):
        pass
    assert os.listdir(store) == []


def test_a_hang_up_stays_ignored_under_nohup():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with unwinding_on_signals():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize(("load", "warned"), [(0.5, False), (10_000, True)])
def test_a_busy_node_is_warned_of(store, local, monkeypatch, load, warned):
    monkeypatch.setattr(os, "getloadavg", lambda: (load, 0, 0))
    with open_bench(str(store), str(local), QUICK, print) as bench:
        assert any("node is busy" in warning for warning in bench.warnings) == warned


def test_only_its_own_expired_folders_are_swept(store):
    make_marked(str(store / "stager-calibrate-1-aa"))
    make_marked(str(store / "stager-calibrate-99999999999-bb"))
    (store / "stager-calibrate-1-cc").mkdir()
    with work_folder(str(store), 1, 1):
        pass
    assert sorted(os.listdir(store)) == ["stager-calibrate-1-cc", "stager-calibrate-99999999999-bb"]


def test_failing_storage_is_named(stager, slowfs, store, local, dataset):
    shared = slowfs(store, None, fail_every=1).path
    result = stager("calibrate", "--shared", shared, "--local", local, "--profile", dataset().root, check=False)
    assert result.returncode == 1
    assert f"{shared}: cannot read the test files: Input/output error" in result.stderr.splitlines()[-1]
    assert os.listdir(store) == os.listdir(local) == []


@pytest.mark.parametrize(
    ("options", "path", "status", "message"),
    [
        (["-o", "m"], "/nowhere", 1, "apt install fio"),
        ([], None, 2, "-o MODEL"),
        (["-o", "notes.txt"], None, 2, "notes.txt exists and is not a storage model"),
        (["-o", "missing/m"], None, 1, "missing/m: cannot write"),
        (["-o", "m", "--shared", "absent"], None, 1, "absent: No such file"),
        (["-o", "m", "--local", "notes.txt"], None, 1, "notes.txt is not a folder"),
        (["-o", "m", "--space", "1MB"], None, 2, "at least 16MiB"),
        (["-o", "m", "--time", "soon"], None, 2, "'soon' is not a whole number"),
    ],
)
def test_mistakes_are_refused_before_anything_is_measured(stager, store, options, path, status, message):
    (store / "notes.txt").write_text("mine")
    env = {"PATH": path} if path else {}
    result = stager("calibrate", "--shared", ".", "--local", ".", *options, cwd=store, env=env, check=False)
    assert (result.returncode, os.listdir(store)) == (status, ["notes.txt"])
    assert message in result.stderr
