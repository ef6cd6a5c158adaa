"""Each layer's sums, calls and heat map, beside what PyDarshan's own reader finds in the same logs."""

from collections import Counter

import pandas as pd
import pytest

from stager.profiles.darshan.counters import STANDARD_STREAMS
from stager.report.frames import load_profile
from stager.report.parts import READ, WRITE
from tests.profiles.logs import log
from tests.report.runs import shared_logs

PUBLIC = [
    *(f"mpi-io-test-{each}" for each in ("ppc64-3.0.0", "ppc64-3.1.6", "x86_64-3.0.0", "x86_64-3.3.1", "x86_64-3.5.0")),
    *("imbalanced-io", "sample.", "shane_ior-HDF5", "nonmpi_dxt", "partial_data_dxt"),
]
MODULES = {"POSIX": "POSIX", "STDIO": "STDIO", "MPI-IO": "MPI-IO", "H5F": "HDF5", "H5D": "HDF5"}
# Each column is the sum of the counters with these names, after their module's.
COUNTERS = {
    "reads": ("READS", "INDEP_READS", "COLL_READS", "SPLIT_READS", "NB_READS"),
    "writes": ("WRITES", "INDEP_WRITES", "COLL_WRITES", "SPLIT_WRITES", "NB_WRITES"),
    "bytes_read": ("BYTES_READ",),
    "bytes_written": ("BYTES_WRITTEN",),
    "read_seconds": ("F_READ_TIME",),
    "write_seconds": ("F_WRITE_TIME",),
    "metadata_seconds": ("F_META_TIME",),
}
OF_MPI_IO = {"collective_writes": ("COLL_WRITES", "SPLIT_WRITES"), "views": ("VIEWS",), "syncs": ("SYNCS",)}


@pytest.fixture(scope="module", params=["simulation", *PUBLIC])
def both(request):
    name = request.param
    path = log(name) if name == "simulation" else next(shared_logs("public").glob(f"{name}*"))
    import darshan

    with darshan.DarshanReport(str(path), read_all=False) as theirs:
        yield load_profile(path), theirs


def of_files(records):
    return [record for record in records if record["id"] not in STANDARD_STREAMS.tolist()]


def test_layers(both):
    run, theirs = both
    sums = {}
    for module in theirs.modules.keys() & MODULES:
        theirs.mod_read_all_records(module, dtype="dict")
        for record in of_files(theirs.records[module]):
            counters = {
                name.partition("_")[2]: each for name, each in (record["counters"] | record["fcounters"]).items()
            }
            sums.setdefault(MODULES[module], Counter()).update(counters)
    assert sums and set(run.layers.index) == set(sums)
    for layer, counters in sums.items():
        for column, names in (COUNTERS | OF_MPI_IO if layer == "MPI-IO" else COUNTERS).items():
            ours, expected = run.layers.at[layer, column], sum(counters[name] for name in names)
            assert ours is pd.NA if expected < 0 else ours == pytest.approx(expected, rel=1e-12)  # one time is negative
        bins = [each for name, each in counters.items() if name.startswith("SIZE_WRITE_")] or [0] * 10
        assert run.filter(layer=layer).write_sizes.tolist()[:10] == bins


def test_single_calls(both):
    run, theirs = both
    for module, layer in (("DXT_POSIX", "POSIX"), ("DXT_MPIIO", "MPI-IO")):
        expected = []
        if module in theirs.modules:
            theirs.mod_read_all_dxt_records(module, dtype="dict")
            expected = [
                (record["rank"], verb, call["offset"], call["length"], call["start_time"])
                for record in of_files(theirs.records[module])
                for verb in ("read", "write")
                for call in record[f"{verb}_segments"]
            ]
        if layer in run.layers.index:
            calls = run.filter(layer=layer).calls[["rank", "operation", "offset", "bytes", "start"]]
            assert sorted(calls.fillna({"offset": -1}).itertuples(index=False, name=None)) == sorted(expected)


def test_heat_maps(both):
    run, theirs = both
    if "HEATMAP" in theirs.modules:
        theirs.read_all_heatmap_records()
    for name, layer in (("POSIX", "POSIX"), ("MPIIO", "MPI-IO")):
        for verb, operation in (("read", READ), ("write", WRITE)) if layer in run.layers.index else ():
            heat = run.filter(layer=layer)._tables.heat
            expected = theirs.heatmaps[name].to_df([verb]).to_numpy().sum() if name in theirs.heatmaps else 0
            assert heat.column("bytes")[heat.column("operation") == operation].sum() == expected
