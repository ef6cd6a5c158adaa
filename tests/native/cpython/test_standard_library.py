"""CPython's own tests of files pass in a staged job wherever they pass outside one."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.native.contract.staging import Stage
from tests.support.commands import run
from tests.support.needs import need

PYTHON = "/usr/bin/python3"
SUITES = ["test_os", "test_io", "test_fileio", "test_shutil", "test_pathlib", "test_mmap", "test_tarfile"]
# These sleep or spin for seconds and open no file.
IDLE = ["*SignalsTest*", "*test_daemon_threads_shutdown*"]


@pytest.fixture(scope="module")
def library_files():
    """The modules, their byte code, and the tests with their data, such as the tar that test_tarfile reads."""
    find = [PYTHON, "-c", "import test.test_io as module; print(module.__file__)"]
    found = os.path.exists(PYTHON) and subprocess.run(find, capture_output=True, text=True).stdout.strip()
    need(found, f"the tests of {PYTHON}, such as Debian's libpython3.11-testsuite")
    return [path for path in Path(found).parent.parent.rglob("*") if path.is_file()]


def command(report):
    left_out = [] if os.environ.get("STAGER_TEST_EVERYTHING") else [f"--ignore={pattern}" for pattern in IDLE]
    return [PYTHON, "-m", "test", "--randseed=1", f"--junit-xml={report}", *left_out, *SUITES]


def passed(report):
    cases = ElementTree.parse(report).iter("testcase")
    return {case.get("name") for case in cases if not {part.tag for part in case} & {"error", "failure", "skipped"}}


def test_passes_wherever_it_passes_unstaged(library_files, tmp_path, dest):
    options = {"check": False, "cwd": tmp_path, "env": {"TMPDIR": tmp_path}, "stdin": subprocess.DEVNULL}
    stage = Stage(tmp_path, dest)
    with ThreadPoolExecutor() as pool:
        pool.submit(run, *command(tmp_path / "plain.xml"), **options)
        job = stage.run(library_files, command(tmp_path / "staged.xml"), **options)

    plain, staged = passed(tmp_path / "plain.xml"), passed(tmp_path / "staged.xml")
    stats = json.loads(stage.stats.read_text())
    print(
        f"passed: {len(plain)} unstaged, {len(staged)} staged, with {stats['hits']} hits and {stats['misses']} misses"
    )
    assert all(any(suite in name for name in plain) for suite in SUITES)
    assert not plain - staged, job.stdout + job.stderr
    assert stats["hits"] > 1000
