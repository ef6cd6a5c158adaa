import numpy as np
import pandas as pd
import pytest

from stager.report.frames import load_profile
from stager.report.timeline import spread
from stager.util.errors import UsageError
from tests.profiles.logs import log
from tests.report.runs import READ_ALL, make_files, record

FRAMES = "records calls files processes ranks shared_files bandwidth file_sizes access_patterns kinds timeline"
JOB = """
import mmap, os, sys
os.chdir(sys.argv[1])
def read(name): open(name, 'rb').read()
def write(name):
    with open(name, 'ab') as file: file.write(b'x' * 10)
read('0.jpg')
write('out')
write('cache'); read('cache')
read('1.jpg'); write('1.jpg')
read('2.jpg'); write('2.jpg'); read('2.jpg')
os.stat('3.jpg')
file = os.open('4.jpg', os.O_RDONLY)
for offset in (0, 200, 600, 100): os.pread(file, 200, offset)
mmap.mmap(os.open('5.jpg', os.O_RDONLY), 0, prot=mmap.PROT_READ)
"""


@pytest.fixture
def job(tmp_path):
    make_files(tmp_path / "data", 6)
    return load_profile(record(tmp_path / "run", JOB, tmp_path / "data", calls=True)).filter(file=tmp_path / "data")


def test_kinds_follow_the_order_of_reads_and_writes(job):
    assert {path.rpartition("/")[2]: kind for path, kind in job.files[["path", "kind"]].to_numpy()} == {
        "0.jpg": "read-only",
        "out": "write-only",
        "cache": "read-after-write",
        "1.jpg": "write-after-read",
        "2.jpg": "read-write",
        "3.jpg": "metadata-only",
        "4.jpg": "read-only",
        "5.jpg": "read-only",
    }
    assert job.filter(kind="read-only").totals["bytes_read"] == 1800
    with pytest.raises(UsageError, match="the kinds are read-only"):
        job.filter(kind="large")


def test_access_patterns_sizes_and_calls(job):
    jumping = job.filter(file="4.jpg")
    assert jumping.access_patterns["reads"].tolist() == [2, 1, 1, 0]
    assert jumping.calls.query("operation == 'read'")["offset"].tolist() == [0, 200, 600, 100]
    assert jumping.files[["size", "extent"]].to_numpy().tolist() == [[1000, 800]]
    sizes = job.filter(file="0.jpg").read_sizes
    assert sizes[sizes > 0].to_dict() == {"empty": 1, "100 B to 1 KiB": 1}


@pytest.mark.parametrize("filters", [{}, {"file": "no such file"}])
def test_both_sources_give_the_same_frames(job, filters):
    logged, recorded = load_profile(log("mixed")), job.filter(**filters)
    for name in FRAMES.split():
        assert getattr(recorded, name).dtypes.equals(getattr(logged, name).dtypes), name
    for name in ("totals", "operations", "times", "read_sizes"):
        assert getattr(recorded, name).index.equals(getattr(logged, name).index), name


def test_ranks(tmp_path):
    files = make_files(tmp_path / "data", 3)
    for rank, paths in enumerate([files[:2], files[1:]]):
        record(tmp_path / "run", READ_ALL, *paths, env={"SLURM_PROCID": rank})
    run = load_profile(tmp_path / "run").filter(file="*.jpg")
    assert run.ranks["bytes_read"].to_dict() == {0: 2000, 1: 2000}
    assert run.shared_files[["path", "ranks"]].to_numpy().tolist() == [[str(files[1]), 2]]
    assert run.filter(rank=1).files["path"].tolist() == list(map(str, files[1:]))


def test_no_timeline_is_made_up(tmp_path):
    script = "import sys, time\nfor _ in range(2): open(sys.argv[1], 'rb').read(); time.sleep(0.5)"
    (path,) = make_files(tmp_path / "data", 1, 1 << 20)
    run = load_profile(record(tmp_path / "run", script, path)).filter(file=path)
    assert run.calls.empty and run.timeline.empty
    assert run.files["ranks"].isna().all()


def test_bytes_are_spread_over_their_span():
    rows = pd.DataFrame({"bytes": [60, 7, 5], "start": [0.5, 1.2, 4.0], "seconds": [3.0, 0.0, 1.0]})
    assert spread(rows, np.arange(5.0)).tolist() == pytest.approx([10, 27, 20, 15])
