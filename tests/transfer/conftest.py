import json
import sys
import textwrap
from types import SimpleNamespace

import pytest

from tests.support import CHECKOUT
from tests.transfer.node import Node


@pytest.fixture
def node(tmp_path, dataset):
    """`node(count, size, budget)` gives a window that is stepped by hand over real files."""
    made = []

    def make(count=400, size=16384, budget=2 * 2**20, files=None, **options):
        (scratch := tmp_path / f"scratch{len(made)}").mkdir()
        made.append(Node(scratch, files or dataset(count, size), budget, **options))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def job(stager, tmp_path, manifest):
    """`job(code, files, *options)` runs Python under `stager run`, with the names of `jobs.py` and `paths`."""
    scratch, stats = tmp_path / "scratch", tmp_path / "stats.json"
    scratch.mkdir()

    def run(code, files, *options, plan=None):
        listing = files.write_list(tmp_path / "files.txt")
        start = f"from tests.transfer.jobs import *\npaths = open({str(listing)!r}).read().splitlines()\n"
        command = [sys.executable, "-c", start + textwrap.dedent(code)]
        staging = ["--manifest", manifest(plan or files), "--dest", scratch, "--stats", stats]
        result = stager("run", *staging, *options, "--", *command, env={"PYTHONPATH": CHECKOUT})
        return SimpleNamespace(stdout=result.stdout, stderr=result.stderr, **json.loads(stats.read_text()))

    run.scratch = scratch
    return run
