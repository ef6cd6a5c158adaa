"""Traces that Recorder and DFTracer wrote, against the truth of the programs that ran."""

import importlib.util
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest

from benchmarks.workloads.traces import WRITERS, Call
from stager import load_profile, predict
from stager.report.report import make_report
from stager.store.manifest import read_manifest
from stager.util.audience import EVERYONE, OWNER, audience_of
from stager.util.errors import StagerError
from tests.profiles.traces import TRACES, profile_of, public, transfers
from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.needs import need

EXPECTED = json.loads((TRACES / "expected.json").read_text())


@pytest.mark.parametrize("export", ["", "_text"])
@pytest.mark.parametrize("name", ["v2.5.0-small", "v2.5.0-shared", "v2.3.3-shared"])
def test_figures_are_the_workloads(name, export):
    truth = EXPECTED[name.split("-")[1]]
    frames, planned = load_profile(TRACES / name / export), profile_of(TRACES / name / export).files
    assert len(frames.ranks) == truth["ranks"] and not frames.truncated
    for relative, facts in truth["files"].items():
        path = f"{EXPECTED['root']}/{facts.get('renamed_to', relative)}"
        (file,), row = frames.filter(file=path).files.to_dict("records"), list(planned.path).index(path.encode())
        for column in ("bytes_read", "bytes_written", "opens", "reads"):
            assert file[column] == getattr(planned, column)[row] == facts.get(column, 0)
        assert file["writes"] == facts.get("writes", 0) and file["syncs"] == facts.get("fsyncs", file["syncs"])
        assert list(frames.filter(file=path).ranks.index) == facts["ranks"]
        assert planned.written[row] == (facts["bytes_written"] > 0)
    assert not frames.files["path"].str.endswith("ckpt.tmp").any()


def test_recorder_gives_what_was_asked_for_and_says_so():
    frames = load_profile(TRACES / "v2.5.0-edges")
    read = {Path(path).name: size for path, size in zip(frames.files["path"], frames.files["bytes_read"], strict=True)}
    assert read == {"short.bin": 131072, "missing.bin": 0, "s0.bin": 2048, "with_space.bin": 100}
    assert "bytes are those asked for" in frames.warnings[0] and frames.files["size"].isna().all()


@pytest.mark.parametrize("name", ["v2.1.6-layers", "v2.2.1-layers", "v2.5.0-layers"])
def test_each_layer_has_its_calls_and_totals_count_them_once(name):
    found = transfers(TRACES / name)
    assert [each[:3] + each[4:] for each in found if each[1] == "H5Dwrite"] == [
        (rank, "H5Dwrite", "/tmp/rtrace2/field.h5", -1) for rank in (0, 1)
    ]
    assert {(each[1], *each[3:]) for each in found if each[2].endswith("/view.bin")} == {
        ("MPI_File_write_all", -1, 8192),  # an offset in a view is none in the file
        ("pwrite", 0, 8192),
        ("pwrite", 8192, 8192),
    }
    frames = load_profile(TRACES / name)
    assert frames.filter(file="view.bin").totals["bytes_written"] == 16384
    assert frames.filter(file="in?put.bin").totals[["opens", "reads", "consecutive_reads"]].tolist() == [100, 300, 300]


@pytest.mark.parametrize("export", ["", "_text"])
def test_prismios_own_sample(export):
    found = transfers(public("prismio-v2.2.0-ior") / export)
    assert {each[2] for each in found} == {"/g/g92/xu23/research/performance-analysis/ior/testFile"}
    assert [(each[0], each[1], *each[3:]) for each in found] == [
        (rank, verb, 16 * rank + offset, 8) for rank in (0, 1) for verb in ("write", "read") for offset in (0, 8)
    ]


@pytest.mark.parametrize(
    ("name", "expected"), [("test", (131_072_000, 3_276_800, 1)), ("cm1-rank", (38_384, 15_004_943, 120))]
)
def test_dftracers_own_samples(name, expected):
    """Two of CM1's writes failed. Their results of -1 are no bytes."""
    found = transfers(public(f"dftracer/{name}.pfw.gz"))
    read, written = (sum(each[4] for each in found if each[1] == verb) for verb in ("read", "write"))
    assert (read, written, len({each[2] for each in found if each[1] in ("read", "write")})) == expected


def test_dftracer_follows_the_working_folder_openat_and_a_rename():
    data, output = "/tmp/rd/d/a b.bin", "/tmp/rd/d/o.bin"
    assert [each[1:] for each in transfers(TRACES / "dftracer-2.2.0.pfw.gz") if each[1] != "fwrite"] == [
        *[("read", data, 0, 100), ("pread", data, 50, 9950), ("readv", data, 100, 10), ("preadv", data, 7, 10)],
        *[("fread", data, 0, 19 * 512), ("fgets", data, 0, 9), ("read", data, 0, 9)],
        *[("write", output, 0, 77), ("pwrite", output, 100, 5), ("writev", output, 77, 10)],
        ("sendfile", output, 87, 5),
    ]


JOB = """
import multiprocessing, os
def read(names):
    for name in names:
        with open("data/" + name, "rb") as file:
            file.read()
names = sorted(os.listdir("data"))
read(names[:6])
worker = multiprocessing.get_context("fork").Process(target=read, args=[names[3:]])
worker.start(), worker.join()
with open("out/model.tmp", "wb") as file:
    file.write(bytes(70000))
os.rename("out/model.tmp", "out/model.bin")
"""


@pytest.fixture
def traced_job(tmp_path, request):
    """A job that reads ten files, and its trace by the DFTracer that pip installs."""
    package = importlib.util.find_spec("dftracer")
    need(package, "dftracer")
    library = next(Path(package.submodule_search_locations[0]).glob("lib*/libdftracer_preload.so"))
    for name in ("data", "out", "trace"):
        (tmp_path / name).mkdir()
    for number in range(10):
        (tmp_path / f"data/it's {number}.bin").write_bytes(bytes(1000 + 9000 * number))
    settings = {"ENABLE": 1, "INIT": "PRELOAD", "DATA_DIR": "all", "INC_METADATA": 1, "LOG_FILE": "trace/job"}
    env = {f"DFTRACER_{name}": value for name, value in settings.items()}
    command = [sys.executable, "-S", "-c", JOB + getattr(request, "param", "")]
    run(*command, env=env | {"LD_PRELOAD": library}, cwd=tmp_path)
    return command


def test_dftracer_and_the_recorder_agree_on_each_file(traced_job, stager, tmp_path):
    stager("record", "-o", "recording", "--", *traced_job, cwd=tmp_path)
    traced, recorded = (
        load_profile(tmp_path / name).filter(file=[tmp_path / "data", tmp_path / "out"]).files.set_index("path")
        for name in ("trace", "recording")
    )
    inputs, columns = [str(path) for path in tmp_path.glob("data/*")], ["bytes_read", "opens", "reads", "empty_reads"]
    assert traced.loc[inputs, columns].to_dict() == recorded.loc[inputs, columns].to_dict()
    assert traced.loc[inputs, "bytes_read"].sum() == 415_000 + 111_000
    assert traced["bytes_written"].sum() == recorded["bytes_written"].sum() == 70000
    assert traced.loc[str(tmp_path / "out/model.bin"), "bytes_written"] == 70000
    ranks_files = sorted(tmp_path.glob("trace/*"))  # the worker's alone cannot name what its parent had named
    assert len(ranks_files) == 2
    assert load_profile(ranks_files).totals["bytes_read"] == load_profile(tmp_path / "trace").totals["bytes_read"]


@pytest.mark.parametrize("tracer", ["DFTracer", "Recorder 2.5"])
def test_a_rerun_is_served_from_the_plan(tracer, traced_job, stager, tmp_path):
    inputs = sorted(str(path) for path in tmp_path.glob("data/*"))
    if tracer != "DFTracer":  # Recorder has no package
        shutil.rmtree(tmp_path / "trace")
        calls = [call for path in inputs for call in (Call("open", path), Call("read", path, 1 << 20))]
        WRITERS[tracer](tmp_path / "trace", [calls], start=time.time() + 1)
    stager("plan", "trace", "-o", "manifest", cwd=tmp_path)
    planned = [entry.path.decode() for entry in read_manifest(tmp_path / "manifest")]
    assert [path for path in planned if path.startswith(str(tmp_path))] == inputs
    for option in (("--manifest", "manifest"), ("--profile", "trace")):
        assert (
            "served 13 of 13 opens" in stager("run", *option, "--wait", "all", "--", *traced_job, cwd=tmp_path).stderr
        )
    assert set(inputs) <= set(predict(tmp_path / "trace", CHECKOUT / "tests/formats/version-1.model.json").index)


@pytest.mark.parametrize(
    ("traced_job", "partial"),
    [
        ("os.wait() if os.fork() else os.execv('/bin/cat', ['cat', '/dev/null'])", False),
        ("os.wait() if os.fork() else os.kill(os.getpid(), 9)", True),
    ],
    indirect=["traced_job"],
)
def test_a_killed_child_makes_a_trace_incomplete_and_an_exec_does_not(traced_job, partial, tmp_path):
    assert not all(path.stat().st_size for path in tmp_path.glob("trace/*"))
    assert load_profile(tmp_path / "trace").truncated == partial


def test_what_comes_from_a_private_trace_is_private():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # pytest's own folders shut others out
        shutil.copytree(TRACES / "v2.5.0-small", folder, dirs_exist_ok=True)
        assert make_report([folder], "guess").audience == EVERYONE
        Path(folder, "1.cst").chmod(0o600)
        assert make_report([folder], "guess").audience == audience_of(profile_of(folder).sources) == OWNER


def test_a_report_names_the_tracer_and_compares_two_traces(stager, tmp_path):
    shown = stager("report", TRACES / "v2.3.3-shared", TRACES / "v2.5.0-shared", "--compare", "-o", tmp_path / "a.html")
    assert "wrote" in shown.stderr and "Recorder trace" in (tmp_path / "a.html").read_text()


def test_a_trace_named_twice_or_by_one_file_counts_once():
    trace = TRACES / "v2.5.0-small"
    for sources in ([trace / "recorder.mt"], [trace / "1.cst", trace]):
        assert profile_of(*sources).totals.bytes_read == load_profile(sources).totals["bytes_read"] == 65536
    assert profile_of(trace / "_text/1.txt").totals.bytes_read == 32768


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"VERSION": b"3.0.0", "recorder.mt": bytes(2000), "recorder.ts": b""}, r"of Recorder 3\.0\.0; .*2\.1 to 2\.5"),
        ({"recorder.dat": b"RECORDER\0\0"}, "of Recorder 3 or later"),
        ({"0.ts": bytes(80), "1.ts": b""}, "no usable VERSION.*killed"),
        ({"VERSION": b"2.5.0", "recorder.mt": bytes(3000)}, "recorder.mt is damaged"),
        ({"_chrome/timeline_0.json": b"{}"}, "export of Recorder's cannot be read"),
        ({"a.pfw": b'{"name":"read","cat":"POSIX","pid":1,"ts":5,"dur":1,"ph":1}'}, "DFTRACER_INC_METADATA=1"),
        ({"a.pfw.gz": b""}, "holds no events: a.pfw.gz is empty"),
    ],
)
def test_what_cannot_be_read_is_refused_and_never_taken_for_data(files, message, tmp_path):
    for name, content in files.items():
        (path := tmp_path / "recorder-logs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    for read in (profile_of, load_profile):
        with pytest.raises(StagerError, match=message):
            read(tmp_path / "recorder-logs")


def test_data_with_names_like_a_traces_stays_data(tmp_path):
    for name in ("0.ts", "0.txt", "1.txt", "VERSION", "recorder.dat"):
        (tmp_path / name).write_text("0.5 0.25 label\n")
    assert len(profile_of(tmp_path).files) == 5
