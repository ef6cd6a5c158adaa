import itertools
import os
import time

import pytest

import stager as library
from stager.calibration import writing
from stager.calibration.bench import QUICK, open_bench
from stager.calibration.write_cases import WriteCase, draw_write_cases
from stager.calibration.writing import measure_writes, start_writers
from stager.installation import bundled
from stager.planning.write_features import CONCURRENCY, COUNTERS, write_features
from stager.report.writers import outputs_of
from stager.util.errors import StagerError


def later():
    return time.monotonic() + 120


def test_cases_fit_the_space_never_overlap_and_cover_each_way_of_writing():
    drawn = list(itertools.islice(draw_write_cases(4, lambda case: 1e-3, 1, 1 << 24, seed=0), 200))
    for case in drawn:
        writes = sorted(each for writer in range(case.sharers) for opened in case.extents(writer) for each in opened)
        assert all(offset + length == after for (offset, length), (after, _) in itertools.pairwise(writes))
        assert sum(writes[-1]) == case.counters()["bytes_written"]
        assert sum(writes[-1]) * len({name for writer in range(4) for name in case.names(writer)}) <= 1 << 24
    assert {case.shared for case in drawn} == {"nothing", "folder", "file"}
    assert {case.order for case in drawn} == {"consecutive", "random", "strided"}
    assert {min(case.syncs, 2) for case in drawn} == {0, 1, 2}


@pytest.mark.parametrize(
    "case",
    [
        WriteCase(5000, 6, headers=2, sync_every=1024, opens=2),
        WriteCase(8192, 8, sync_every=1, order="strided", writers=2, shared="file"),
        WriteCase(100, 4, writers=2, shared="folder"),
    ],
)
def test_a_recording_of_the_writers_gives_the_features_that_are_fitted(slowfs, tmp_path, monkeypatch, case):
    (tmp_path / "store").mkdir()
    (tmp_path / "recording").mkdir()
    folder = slowfs(tmp_path / "store", None, io_us=50_000).path  # so slow that the writers overlap
    with monkeypatch.context() as recorded:
        recorded.setenv("STAGER_RECORD", str(tmp_path / "recording"))
        recorded.setenv("LD_PRELOAD", str(bundled("libstager-preload.so")))
        with start_writers(2, later()) as writers:
            writers.seconds(f"{tmp_path}/warm", WriteCase(1, 1, writers=2))
            writers.seconds(str(folder), case)
    outputs = outputs_of(library.load_profile(tmp_path / "recording").filter(file=str(folder)))
    seen = write_features({name: outputs[name].iloc[0] for name in (*COUNTERS, *CONCURRENCY)})
    expected = write_features(case.counters())
    assert seen.pop("jumps") == pytest.approx(expected.pop("jumps"), abs=1 / case.writes)
    assert seen == expected


def test_writers_of_one_file_wait_for_each_other(slowfs, tmp_path):
    (store := tmp_path / "store").mkdir()
    mount = slowfs(store, None, io_us=10_000)
    with start_writers(4, later()) as writers:
        apart, together = (
            writers.seconds(str(mount.path), WriteCase(4096, 5, writers=4, shared=shared))
            for shared in ("nothing", "file")
        )
    assert apart > 0.05 and together > 0.2
    assert mount.counters()["written_bytes"] == 2 * 4 * 5 * 4096
    assert not any(files for _, _, files in os.walk(store))


def test_a_failed_write_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(WriteCase, "names", lambda *_: ["absent/file"])
    message = f"{tmp_path}: cannot write the test files: No such file"
    with start_writers(1, later()) as writers, pytest.raises(StagerError, match=message):
        writers.seconds(f"{tmp_path}/work", WriteCase(1, 1))


def test_too_little_time_leaves_a_model_of_reads_and_no_file(slowfs, tmp_path):
    (store := tmp_path / "store").mkdir()
    mount = slowfs(store, None, io_us=200_000)
    with open_bench(str(mount.path), str(tmp_path), QUICK._replace(readers=1), print) as bench:
        assert measure_writes(bench, 0.2 * writing.FEWEST_CASES / 4) == []
        assert "knows reads only" in bench.warnings[-1]
        assert not any(files for _, _, files in os.walk(f"{bench.folders['shared']}/writes"))
