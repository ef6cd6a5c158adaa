import json
import shlex
from unittest.mock import Mock

import pandas as pd
import pytest

import stager as library
from benchmarks.workloads.traces import WRITERS, Call
from stager.planning.model_file import load_model
from stager.planning.outputs import folder_sums
from stager.profiles import traces
from stager.report.report import make_report
from stager.report.writers import outputs_of
from tests.calibration.models import ELSEWHERE
from tests.profiles.logs import folder
from tests.report.runs import record, shared_logs

MODEL = ELSEWHERE.with_name("version-2.model.json")
FASTER, STAYS = "Outputs are faster on the node's disk", "Some outputs must stay on shared storage"


class Job:
    """Writes a DFTracer trace, whose hosts and times a test can choose. Each call takes 2 ms."""

    def __init__(self, folder):
        self.folder, self.events = folder, {}

    def call(self, process, name, path, ret=0, **more):
        """`process` is a host, or None, and a number."""
        host, pid = process
        events = self.events.setdefault(process, [])
        arguments = {"fname": path, "ret": ret, **more, **({"hostname": host} if host else {})}
        moment = {"ts": 1_700_000_000_000_000 + 2000 * len(events), "dur": 2000}
        events.append({"name": name, "cat": "POSIX", "ph": "X", "pid": pid, "tid": pid, **moment, "args": arguments})

    def write(self, process, path, size=4096, count=50, before=(), after=(), offsets=None):
        self.call(process, "open", path, 3, flags=65)
        for name in before:
            self.call(process, name, path, fd=3)
        for offset in offsets or range(count):
            self.call(process, "pwrite", path, size, fd=3, count=size, offset=offset * size)
            for name in after:
                self.call(process, name, path, fd=3)
        self.call(process, "close", path, fd=3)
        return self

    def use(self, process, path, reads=1):
        self.call(process, "open", path, 3, flags=0)
        for _ in range(reads):
            self.call(process, "read", path, 4096, fd=3, count=4096)
        self.call(process, "close", path, fd=3)

    def trace(self):
        for number, events in enumerate(self.events.values()):
            (self.folder / f"trace-{number}.pfw").write_text("".join(f"{json.dumps(event)}\n" for event in events))
        return str(self.folder)

    def predict(self, model=MODEL):
        return library.predict(self.trace(), model)

    def advice(self, model=MODEL):
        found = make_report([self.trace()], model=model and load_model(model)).subjects[0].findings
        return {finding.title: finding for finding in found if "utputs" in finding.title}


@pytest.fixture
def job(tmp_path):
    (tmp_path / "trace").mkdir()
    return Job(tmp_path / "trace")


A, A2, B = ("a", 10), ("a", 11), ("b", 12)


def test_a_trace_gives_prismios_features(job):
    job.write(A, "/p/a/log", after=["fsync"])
    job.write(A, "/p/b/table", 100, before=["posix_fallocate"], offsets=[9, 3, 7, 1, 8, 2, 5, 0])
    job.write(B, "/p/b/other")
    frame = job.predict()
    names = ["fsync", "fsync_per_write", "preallocate", "transfer_size", "unique_folder", "writes_per_open"]
    names += ["reads_per_open", "random_access", "kind"]
    assert list(frame.loc["/p/a/log", names]) == [True, True, False, 4096, True, 50, 0, False, "write-only"]
    assert list(frame.loc["/p/b/table", names]) == [False, False, True, 100, False, 8, 0, True, "write-only"]
    assert frame[["interface", "collective", "file_view"]].isna().all(axis=None)  # it may not have watched MPI-IO


def test_darshan_gives_the_interface_and_not_the_preallocation():
    frame = library.predict(next(shared_logs("public").glob("shane_ior-HDF5*")), MODEL)
    ((_, row),) = frame.iterrows()
    assert (row.interface, row.collective, row.transfer_size, row.faster) == ("HDF5", False, 262_144, "shared")
    assert row.crosses_nodes and pd.isna(row.local_seconds) and pd.isna(row.preallocate)
    frame = library.predict(shared_logs("public/sample.darshan"), MODEL)
    assert list(frame.iloc[0][["interface", "collective", "file_view"]]) == ["MPI-IO", True, True]


def test_every_row_of_a_darshan_log_has_its_features():
    frame = library.predict(folder("mixed"), MODEL)
    assert frame["kind"].notna().all() and set(frame["interface"]) == {"POSIX", "STDIO"}


def test_each_file_gets_the_faster_tier_and_the_gain(job):
    frame = job.write(A, "/p/out/small").write(A, "/p/out/large", 1 << 20, 2).predict()
    assert list(frame.faster[["/p/out/small", "/p/out/large"]]) == ["local", "shared"]
    shared, local = 0.052 + 50 * 4096e-9, 51e-5 + 50 * 4096e-8
    assert frame.saved_seconds["/p/out/small"] == pytest.approx(shared - local)
    assert frame.copy_seconds["/p/out/small"] == pytest.approx(0.005 + 50 * 4096e-9)


def test_writers_side_by_side_share_the_time(job):
    for number, process in enumerate([A, A2, B, ("b", 13)]):
        job.write(process, f"/p/out/rank{number}.bin")
    groups = job.predict().groupby("group")
    assert groups.writers.max().to_dict() == {"/p/out/rank*.bin": 2}
    assert groups.shared_seconds.sum().item() == pytest.approx(0.053 + 50 * 4096e-9)


@pytest.mark.parametrize(
    ("first", "second", "safe"), [(A, A2, True), (A, B, False), ((None, 10), (None, 11), False)], ids=range(3)
)
@pytest.mark.parametrize("use", ["writes", "reads", "locks", "renames its folder"])
def test_a_file_that_several_nodes_use_is_never_advised_onto_a_nodes_disk(job, first, second, safe, use):
    job.write(first, "/p/out/own").write(first, "/p/out/step/both")
    if use == "writes":
        job.write(second, "/p/out/step/both")
    elif use == "renames its folder":
        job.call(second, "rename", "/p/out/draft", newpath="/p/out/step")
    else:
        job.use(second, "/p/out/step/both", reads=int(use == "reads"))
    frame, advice = job.predict(), job.advice()
    assert frame.faster["/p/out/own"] == "local"
    assert (frame.faster["/p/out/step/both"] == "local") == safe == (STAYS not in advice)
    assert [each.command for each in advice.values() if each.command] == ["#SBATCH --stage-outputs=/p/out"] * safe


def test_a_lock_file_that_nodes_share_keeps_its_folder_on_shared_storage(job):
    for number, process in enumerate([A, B]):
        job.write(process, f"/p/out/{number}").use(process, "/p/out/lock", reads=0)
    assert "/p/out/lock" in job.advice()[STAYS].evidence and FASTER not in job.advice()


def test_the_safe_folder_beside_a_shared_file_is_advised(job):
    for number, process in enumerate([A, B]):
        job.write(process, "/p/out/field.h5").write(process, f"/p/out/ckpt/step1/{number}.bin")
        job.write(process, f"/p/out/ckpt/step2/{number}.bin").use(process, "/p/out/ckpt/step2", reads=0)
    advice = job.advice()
    assert advice[FASTER].command == "#SBATCH --stage-outputs=/p/out/ckpt"
    assert "4 files" in advice[FASTER].evidence and "/p/out/field.h5" in advice[STAYS].evidence


def test_no_line_where_shared_storage_is_faster(job):
    (finding,) = job.write(A, "/p/out/large", 1 << 20, 2).advice().values()
    assert "gain little" in finding.title and not finding.command


def test_no_line_from_a_profile_that_is_cut_off(job):
    with open(f"{job.write(A, '/p/out/a').trace()}/trace-0.pfw", "a") as trace:
        trace.write('{"name": "pwr')
    job.events.clear()
    (finding,) = job.advice().values()
    assert "incomplete" in finding.advice and not finding.command


@pytest.mark.parametrize("name", ["/p/my out; $(x)", "/p/caf\u00e9"])
def test_a_folders_name_stays_one_word(job, name):
    assert shlex.split(job.write(A, f"{name}/a").advice()[FASTER].command)[1:] == [f"--stage-outputs={name}"]


def test_a_line_break_in_a_name_makes_no_line(job):
    assert not job.write(A, "/p/a\nb/c").advice()[FASTER].command


@pytest.mark.parametrize(("model", "words"), [(None, "stager calibrate"), (ELSEWHERE, "calibrate again")])
def test_without_times_for_writes_the_line_comes_without_a_gain(job, model, words):
    (finding,) = job.write(A, "/p/out/a").advice(model).values()
    assert finding.command == "#SBATCH --stage-outputs=/p/out" and words in finding.advice


def test_a_model_of_reads_predicts_those_and_says_so(job):
    job.write(A, "/p/out/a").write(A, "/p/out/b").use(B, "/p/out/b")
    frame = job.predict(ELSEWHERE)
    assert frame.faster.to_dict() == {"/p/out/b": "shared"}
    assert any("reads only" in warning for warning in frame.attrs["warnings"])


WRITE = """
import ctypes, os, sys
libc = ctypes.CDLL(None)
libc.fopen.restype = ctypes.c_void_p
stream, plain = ctypes.c_void_p(libc.fopen(os.fsencode(sys.argv[1]), b"w")), open(sys.argv[2], "wb", 0)
for _ in range(200):
    libc.fwrite(bytes(100), 1, 100, stream)
    plain.write(bytes(100))
libc.fclose(stream)
"""


def test_a_recorded_job_from_the_command_line(stager, slowfs, tmp_path):
    (tmp_path / "store/out").mkdir(parents=True)
    out = slowfs(tmp_path / "store", "pfs").path / "out"
    paths = [f"{out}/caf\udce9", f"{out}/plain"]
    recording = record(tmp_path / "recording", WRITE, *paths)
    frame = library.predict(recording, MODEL)
    buffered, plain = frame.shared_seconds.to_numpy()[[list(frame.index).index(path) for path in paths]]
    assert buffered < 0.02 < 0.2 < plain
    assert frame["interface"].isna().all()
    printed = stager("report", recording, "--model", MODEL, env={"COLUMNS": 400}).stdout
    assert all(words in printed for words in (f"#SBATCH --stage-outputs={out}", "That saves about", "other storage"))


def test_only_a_model_that_the_user_names_must_load(stager, job, tmp_path):
    trace = job.write(A, "/p/out/a").trace()
    (tmp_path / "site.yaml").write_text("model: /absent.json")
    result = stager("report", trace, env={"STAGER_CONFIG": tmp_path / "site.yaml", "COLUMNS": 200})
    assert "--stage-outputs=/p/out" in result.stdout and "/absent.json" in result.stderr
    assert stager("report", trace, "--model", "/absent.json", check=False).returncode == 1


def test_a_folder_that_is_renamed_into_place_gives_way_to_its_parent(job):
    job.write(A, "/p/out/draft/shards/a").call(A, "rename", "/p/out/draft", newpath="/p/out/final")
    assert job.advice()[FASTER].command == "#SBATCH --stage-outputs=/p/out"


@pytest.mark.parametrize(("tracer", "name"), [("DFTracer", "trace-0-of-2.pfw.gz"), ("Recorder text", "1.txt")])
def test_one_ranks_file_does_not_pass_for_the_whole_job(tracer, name, tmp_path):
    WRITERS[tracer](tmp_path, [[Call("open", "/p/out/both", 1), Call("write", "/p/out/both", 9)]] * 2)
    report = make_report([str(tmp_path / name)])
    assert library.predict(tmp_path / name, MODEL).faster.to_dict() == {"/p/out/both": "shared"}
    assert "lacks 1 of 2 ranks" in report.warnings[0]
    assert not any("--stage-outputs" in finding.command for finding in report.subjects[0].findings)


def test_time_in_syncs_is_not_blamed_on_opens(job):
    found = make_report([job.write(A, "/p/out/log", count=120, after=["fsync"]).trace()]).subjects[0].findings
    (metadata,) = (each for each in found if each.title.startswith("Metadata"))
    assert "120 syncs" in metadata.evidence and "Sync less often" in metadata.advice


def test_predict_parses_a_trace_once_also_beside_a_log(job, monkeypatch):
    monkeypatch.setattr(traces.finding, "read_dftracer", parse := Mock(wraps=traces.finding.read_dftracer))
    frame = library.predict([job.write(A, "/p/out/a").trace(), folder("mixed")], MODEL)
    assert parse.call_count == 1 and frame.writes["/p/out/a"] == 50 and len(frame) > 1 and frame["kind"].notna().all()


@pytest.mark.parametrize(("ending", "advised"), [("", "out/draft"), ("os.rename('draft', 'final')", "out")])
def test_a_recorded_folder_gives_way_only_if_it_is_renamed(ending, advised, tmp_path):
    (tmp_path / "out").mkdir()
    script = f"import os, sys\nos.chdir(sys.argv[1]), os.mkdir('draft'), open('draft/a', 'wb', 0).write(b'a')\n{ending}"
    outputs = outputs_of(library.load_profile(record(tmp_path / "recording", script, tmp_path / "out")))
    folders = folder_sums(outputs, outputs[["writes"]]).index
    assert [each for each in folders if each.startswith(f"{tmp_path}/")] == [f"{tmp_path}/{advised}"]
