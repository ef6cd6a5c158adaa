import random
import struct
import zlib

import pytest

from stager.profiles.darshan import child, traces
from stager.profiles.darshan.logs import find_library
from stager.report.frames import load_profile
from stager.util.errors import StagerError
from tests.profiles import altered
from tests.profiles.logs import log, read


def test_dxt_with_wider_segments_is_refused_and_the_counters_are_read():
    run, known = load_profile(log("simulation-next-dxt")), load_profile(log("simulation"))
    assert run.calls.empty and run.filter(layer="MPI-IO").calls.empty
    assert "DXT_POSIX module has version 2" in run.warnings[0] and "DXT_MPIIO module has version 3" in run.warnings[1]
    assert run.layers.at["MPI-IO", "bytes_written"] == known.layers.at["MPI-IO", "bytes_written"]
    assert read(log("simulation-next-dxt")).totals.bytes_read == known.totals["bytes_read"]


@pytest.mark.parametrize(
    ("name", "number", "version"), [("POSIX", 1, 5), ("MPI-IO", 2, 4), ("H5F", 3, 4), ("H5D", 4, 3)]
)
def test_counters_of_an_unknown_version_are_refused_by_name(tmp_path, name, number, version):
    content = log("simulation").read_bytes()
    records = zlib.compress(altered.region(content, number))
    (tmp_path / "a.darshan").write_bytes(altered.with_module(content, number, records, version))
    with pytest.raises(StagerError, match=f"a.darshan: its {name} module has version {version}, and stager reads only"):
        load_profile(tmp_path / "a.darshan")


def test_another_release_of_the_library_is_refused(monkeypatch):
    log("simulation")
    monkeypatch.setattr(child, "LIBRARY_VERSION", "3.4.7")
    with pytest.raises(child.Refused, match=r"library is 3\.5\.0, not 3\.4\.7"):
        child._load(find_library())


@pytest.mark.parametrize("seed", range(20))
def test_a_trace_may_be_cut_into_pieces_anywhere(seed):
    rng, content, expected = random.Random(seed), b"", []
    order = rng.choice("<>")
    for record in range(6):
        writes, reads = rng.randrange(4), rng.randrange(4)
        content += struct.pack(f"{order}Qqq64sqq", record, 7, 0, b"node", writes, reads)
        for call in range(writes + reads):
            expected.append((record, 7, b"node", call < writes, rng.randrange(2**40), call, 1.5, 2.5))
            content += struct.pack(f"{order}qqdd", *expected[-1][4:])
    step = rng.randrange(1, 300)
    pieces = (content[at : at + step] for at in range(0, len(content), step))
    assert [row for rows in traces.calls("a", pieces, order, True) for row in rows.tolist()] == expected
    with pytest.raises(StagerError, match="a: the log is damaged"):
        list(traces.calls("a", iter([content[: -rng.randrange(1, 33)]]), order, True))
