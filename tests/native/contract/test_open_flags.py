"""Opens whose outcome only the source can decide."""

import json
import os
import sys

import pytest

from tests.native.contract.staging import Stage, same_output
from tests.support.commands import run
from tests.support.needs import need

DIRECT_READER = """
import fcntl, mmap, os, sys, zlib
buffer = memoryview(mmap.mmap(-1, 16384))
for path in sys.argv[1:]:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECT)
    for _ in range(2):
        flags = fcntl.fcntl(os.dup(fd), fcntl.F_GETFL)
        print(flags)
        for start, length, offset in (0, 4096, 0), (512, 512, 512), (1, 4096, 0), (0, 100, 0), (0, 512, 3):
            try:
                print(os.preadv(fd, [buffer[start : start + length]], offset), zlib.crc32(buffer))
            except OSError as error:
                print(error.strerror)
        fcntl.fcntl(fd, fcntl.F_SETFL, flags & ~os.O_DIRECT)
"""


def outcome(stage, files, code):
    same_output(stage, files, [sys.executable, "-c", code, *files])
    stats = json.loads(stage.stats.read_text())
    return stats["hits"], stats["miss_reasons"]


@pytest.fixture
def disk(tmp_path):
    """A folder whose file system refuses direct reads that are not aligned."""
    (tmp_path / "probe").write_bytes(bytes(4096))
    probe = run("dd", f"if={tmp_path}/probe", "iflag=direct", "bs=100", "count=1", "of=/dev/null", check=False)
    if "error reading" not in probe.stderr:
        pytest.skip("the temporary folder is not on a disk")
    return tmp_path


def test_direct_reads_on_the_same_disk(disk, dataset):
    assert outcome(Stage(disk, disk), dataset(3), DIRECT_READER) == (3, {})


def test_direct_reads_of_a_source_that_needs_no_alignment(disk, dataset, slowfs):
    data = dataset(3)
    assert outcome(Stage(disk, disk), data.under(slowfs(data, None).path), DIRECT_READER) == (3, {})


def test_direct_reads_that_scratch_would_treat_otherwise(disk, stage, dataset):
    need(stage.scratch.startswith("/dev/shm"), "/dev/shm")
    assert outcome(stage, dataset(3), DIRECT_READER) == (0, {"opened with O_DIRECT (its rules differ on scratch)": 3})


@pytest.mark.parametrize("flag, expected", [("O_CREAT", (0, {"opened with O_CREAT": 2})), ("O_NOATIME", (2, {}))])
def test_other_flags(stage, dataset, flag, expected):
    data = dataset(2)
    if os.geteuid() == 0:
        os.chown(data[0], 1, 1)
    code = f"import os, sys; print([os.read(os.open(path, os.{flag}), 9) for path in sys.argv[1:]])"
    assert outcome(stage, data, code) == expected
