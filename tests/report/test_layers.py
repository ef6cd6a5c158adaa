"""The `simulation` log, whose workload tests/data/darshan/README.md describes."""

import struct
import zlib

import numpy as np
import pandas as pd
import pytest

from stager.report.frames import load_profile
from stager.report.report import make_report
from stager.util.errors import UsageError
from tests.profiles import altered
from tests.profiles.logs import folder, log
from tests.report.runs import findings, record

BLOCK = 65536
OWN_WRITES = [16 * 4096 * (rank + 1) + 1010 for rank in range(4)]
MOVED = ["bytes_read", "bytes_written"]


@pytest.fixture(scope="module")
def run():
    return load_profile(log("simulation"))


def load_altered(tmp_path, change):
    (tmp_path / "a.darshan").write_bytes(change(log("simulation").read_bytes()))
    return load_profile(tmp_path / "a.darshan")


def test_a_write_at_three_layers_counts_once(run):
    fields = run.filter(file="fields.h5")
    assert fields.layers["bytes_written"].to_dict() == {"HDF5": 8 * BLOCK, "MPI-IO": 526_056, "POSIX": 526_056}
    assert fields.totals["bytes_written"] == fields.calls.query("operation == 'write'")["bytes"].sum() == 526_056
    assert run.totals["bytes_written"] == sum(OWN_WRITES) + 32 * BLOCK + 526_056
    assert run.timeline["write"].sum() * run.timeline.attrs["step"] == pytest.approx(run.totals["bytes_written"])
    assert run.filter(layer=["HDF5", "MPI-IO"]).totals["bytes_written"] == 32 * BLOCK + 526_056


def test_one_rank_writes_for_all_in_a_collective_call(run):
    by = run.filter(file="shared.dat").by("layer", "rank")
    assert by.loc["MPI-IO", "bytes_written"].tolist() == [8 * BLOCK] * 4
    assert by.loc["POSIX", "bytes_written"].tolist() == [32 * BLOCK, 0, 0, 0]
    counts = by.loc["MPI-IO", ["collective_writes", "collective_reads", "reads", "views", "syncs"]]
    assert counts.to_numpy().tolist() == [[8, 0, 4, 1, 1]] * 4


def test_sums_by_file_and_rank(run):
    by = run.filter(file="rank?.dat").by("file", "rank")
    assert by["bytes_written"].to_dict() == {(f"/tmp/simulation/rank{n}.dat", n): OWN_WRITES[n] for n in range(4)}
    assert by["random_writes"].tolist() == [2] * 4  # the first write, which Darshan takes for a jump, and the rewrite
    row = by.iloc[0]
    assert row["write_bandwidth"] == pytest.approx(row["bytes_written"] / row["write_seconds"])
    assert row["share_of_run"] == pytest.approx(row["seconds"] / run.seconds)
    assert run.by("rank")[MOVED].equals(run.ranks[MOVED])
    with pytest.raises(UsageError, match="cannot sum by host"):
        run.by("host")


def test_write_sizes_and_reuse(run):
    own = run.filter(file="rank0.dat")
    assert own.write_sizes[own.write_sizes > 0].to_dict() == {"up to 100 B": 1, "100 B to 1 KiB": 1, "1 to 10 KiB": 16}
    assert own.files["write_extent"].tolist() == [BLOCK]
    assert own.read_write_patterns.to_dict() == {
        **{"first read": 0, "read after read": 100, "read after write": 8192},
        **{"first write": BLOCK, "write after read": 10, "write after write": 1000, "unknown": 0},
    }


def test_a_layer_has_every_frame(run):
    mpi, hdf5 = run.filter(layer="mpiio"), run.filter(layer="HDF5")
    assert mpi.shared_files["ranks"].tolist() == [4, 4]
    assert mpi.timeline.attrs["basis"] == "single calls"
    assert mpi.functions["calls"].to_dict() == {("MPI-IO", "write"): 48, ("MPI-IO", "read"): 20}
    assert hdf5.files[["path", "opens", "writes"]].to_numpy().tolist() == [["/tmp/simulation/fields.h5", 4, 8]]
    assert hdf5.access_patterns.loc["unknown"].tolist() == [4, 8]
    assert hdf5.totals["seeks"] is hdf5.read_write_patterns["first read"] is pd.NA
    assert hdf5.file_sizes.isna().all(axis=None)


def test_bytes_that_only_a_library_saw_count(tmp_path):
    run = load_altered(tmp_path, lambda content: altered.without_posix_records(content, b"shared.dat"))
    assert run.totals["bytes_written"] == sum(OWN_WRITES) + 32 * BLOCK + 526_056
    assert set(run.filter(file="shared.dat").records["layer"]) == {"MPI-IO"}


def test_bytes_that_a_library_keeps_under_another_name_count_once(run, tmp_path):
    def move(content):
        old, new = (altered.id_of(content, name) for name in (b"shared.dat", b"shared.dat.locktest.0"))
        records = altered.region(content, altered.POSIX).replace(old, new)
        return altered.with_module(content, altered.POSIX, zlib.compress(records), version=4)

    assert load_altered(tmp_path, move).totals[MOVED].equals(run.totals[MOVED])


def test_the_first_version_of_h5d_finds_its_file_by_name(run, tmp_path):
    def first_version(content):
        records = np.frombuffer(altered.region(content, altered.H5D), "<i8").reshape(8, -1)
        return altered.with_module(content, altered.H5D, zlib.compress(np.delete(records, 2, axis=1).tobytes()))

    assert load_altered(tmp_path, first_version).by("file", "layer").equals(run.by("file", "layer"))


def test_a_layer_that_ran_out_of_records_is_named(tmp_path):
    run = load_altered(tmp_path, lambda content: content[:24] + struct.pack("<Q", 1 << altered.H5D) + content[32:])
    assert not run.truncated and any("ran out of H5D records" in warning for warning in run.warnings)


def test_a_recording_says_what_it_cannot_tell(stager, tmp_path):
    script = "import os, sys; os.write(os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT), bytes(5000))"
    source = record(tmp_path / "run", script, tmp_path / "out")
    run = load_profile(source).filter(file=tmp_path / "out")
    assert run.layers["bytes_written"].to_dict() == {"libc": 5000}
    assert run.write_sizes["1 to 10 KiB"] == 1
    assert run.read_write_patterns.dropna().to_dict() == {"unknown": 5000}
    with pytest.raises(UsageError, match="holds no MPI-IO layer"):
        run.filter(layer="MPI-IO")
    with pytest.raises(UsageError, match="'netcdf' is no layer"):
        run.filter(layer="netcdf")
    output = stager("report", source, "-o", tmp_path / "page.html", env={"COLUMNS": 300}).stdout
    assert "Not in this profile: MPI-IO and HDF5 calls;" in output and "By layer" not in output
    assert "A recording sees only the POSIX and stdio calls" in (tmp_path / "page.html").read_text()


def test_the_report_shows_layers_and_ranks(stager, tmp_path):
    output = stager("report", folder("simulation"), "-o", tmp_path / "page.html", env={"COLUMNS": 300}).stdout
    (row,) = (line.split() for line in output.splitlines() if line.startswith("  HDF5"))
    assert row[-6:] == ["4", "8", "262.1", "kB", "524.3", "kB"]
    page = (tmp_path / "page.html").read_text()
    assert all(text in page for text in ("When each layer read", "When each rank read", "bandwidth of each rank"))
    assert list(findings(folder("simulation")))[:2] == [
        "Staging inputs will not help here",
        "MPI-IO takes longer than the file system",
    ]


def test_lanes_hold_each_ranks_and_layers_bytes(run):
    by_rank, by_layer = make_report([str(log("simulation"))]).subjects[0].lanes
    for lanes, table in ((by_rank, run.ranks), (by_layer, run.layers)):
        assert lanes.rates.sum(axis=2) * lanes.edges[1] == pytest.approx(table[MOVED].to_numpy(float))


def test_a_run_without_a_layer_is_compared_as_unknown():
    report = make_report([str(log("mixed")), str(log("simulation"))], "compare")
    (chart,) = (chart for chart in report.charts if chart.title == "Bytes by layer")
    assert [text for _, text in dict(chart.rows)["HDF5 write"]] == ["unknown", "524.3 kB"]
