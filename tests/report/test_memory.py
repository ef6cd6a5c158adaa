"""What is held at once follows the number of files. benchmarks/memory.py measures whole processes."""

import sys
import tracemalloc

import pytest

from stager.profiles import read_profile
from stager.recording import live
from stager.report import reuse, rows, spool
from stager.report.report import make_report
from tests.support.commands import run

FILES = 300
JOB = """
import os, sys
for epoch in range(int(sys.argv[1])):
    if not os.fork():
        for name in os.listdir("data"):
            file = os.open("data/" + name, 0); os.pread(file, 9, 0); os.close(file)
        os._exit(0)
    os.wait()
"""


@pytest.fixture
def recordings(tmp_path, monkeypatch):
    """Of 10 and of 100 epochs, with batches small enough that both have many."""
    monkeypatch.setattr(live, "BATCH_ROWS", 1000)
    monkeypatch.setattr(spool, "BATCH_ROWS", 1000)
    monkeypatch.setattr(rows, "_PAIRS_AT_ONCE", 4000)
    monkeypatch.setattr(reuse, "MOST_PIECES", 4000)
    (tmp_path / "data").mkdir()
    for number in range(FILES):
        (tmp_path / f"data/{number}.jpg").write_text("xy")
    for epochs in (10, 100):
        job = sys.executable, "-S", "-c", JOB, epochs
        run(sys.executable, "-m", "stager", "record", "--calls", "-o", epochs, "--", *job, cwd=tmp_path)
    return [str(tmp_path / "10")], [str(tmp_path / "100")]


def peak_growth(read, short, long):
    read(short)  # which fills the libraries' caches
    peaks = []
    for source in (short, long):
        tracemalloc.start()
        result = read(source)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return (peaks[1] - peaks[0]) / (90 * FILES), result


def test_a_plan_holds_no_row_for_each_epoch(recordings):
    growth, profile = peak_growth(read_profile, *recordings)
    assert profile.files.bytes_read[profile.files.inputs].tolist().count(200) == FILES
    assert growth < 50  # bytes for each row, which has over 300


def test_a_report_holds_no_row_for_each_epoch(recordings):
    growth, report = peak_growth(make_report, *recordings)
    images = report.subjects[0].run.filter(file="*.jpg").files
    assert images[["processes", "bytes_read"]].to_numpy().tolist() == [[100, 200]] * FILES
    assert growth < 50
