"""Sound logs of the kinds that have brought down other readers."""

import os
import struct
import sys
import zlib

import pytest

from tests.profiles.altered import DXT_POSIX, renamed, uncompressed, with_module
from tests.profiles.logs import folder, log, read
from tests.support.commands import run

PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@pytest.fixture
def worker_log():
    return max(folder("dataloader").glob("*.darshan"))


def test_names_near_the_longest(worker_log, tmp_path):
    deep = b"/".join([b"", *[b"d" * 200] * 19])
    (tmp_path / "a.darshan").write_bytes(renamed(worker_log.read_bytes(), b"/lustre", deep))
    expected = [path.replace(b"/lustre", deep) for path in read(worker_log).files.path]
    assert read(tmp_path / "a.darshan").files.path.tolist() == expected


def test_a_killed_workers_log_with_megabytes_of_names_and_records(tmp_path):
    finished, killed = tmp_path / "finished.darshan", tmp_path / "killed.darshan"
    finished.write_bytes(renamed(log("malware").read_bytes(), b"/lustre", b"/" + b"d" * 200))
    killed.write_bytes(uncompressed(finished.read_bytes()))
    expected, found = read(finished), read(killed)
    assert sum(map(len, found.files.path)) > 2**21
    assert (found.totals, found.files.path.tolist()) == (expected.totals, expected.files.path.tolist())


def test_in_a_staged_jobs_log_copies_stand_for_their_sources(worker_log, tmp_path):
    job_folder = b"/tmp/stager-%d-7f85b4874c08" % os.geteuid()
    (tmp_path / "a.darshan").write_bytes(renamed(worker_log.read_bytes(), b"/lustre", job_folder + b"/files/lustre"))
    (tmp_path / "b.darshan").write_bytes(renamed(worker_log.read_bytes(), b"/lustre", job_folder + b"/queue"))
    sources = read(worker_log).files.path.tolist()
    assert read(tmp_path / "a.darshan").files.path.tolist() == sources
    others = [path for path in sources if not path.startswith(b"/lustre")]
    assert read(tmp_path / "b.darshan").files.path.tolist() == others != sources


def test_a_module_that_no_release_has_is_passed_over(worker_log, tmp_path):
    (tmp_path / "a.darshan").write_bytes(with_module(worker_log.read_bytes(), 40, zlib.compress(b"novel" * 1000)))
    assert read(tmp_path / "a.darshan").totals == read(worker_log).totals


def test_planning_does_not_load_a_trace_of_half_a_gigabyte(worker_log, tmp_path):
    calls = 2**18
    record = struct.pack("<Qqq64sqq", 1, 0, 0, b"node", 0, calls) + bytes(32 * calls)
    (tmp_path / "a.darshan").write_bytes(with_module(worker_log.read_bytes(), DXT_POSIX, zlib.compress(record) * 64))
    plan = [sys.executable, "-c", PEAK_MEMORY, sys.executable, "-m", "stager", "plan"]
    usual = int(run(*plan, worker_log, "-o", tmp_path / "usual").stdout)
    assert int(run(*plan, tmp_path / "a.darshan", "-o", tmp_path / "huge").stdout) < 1.5 * usual
    assert (tmp_path / "huge").read_bytes() == (tmp_path / "usual").read_bytes()
