"""Keeps the targets of `make fuzz` working, and replays what they have found."""

import shutil
from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS
from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.needs import need

FINDINGS = [path for name in TARGETS for path in sorted(Path(__file__).parent.glob(f"findings/{name}/*"))]


@pytest.mark.parametrize("name", TARGETS)
def test_seed_is_accepted(name, tmp_path):
    TARGETS[name].parse(TARGETS[name].seed(), tmp_path)


@pytest.mark.parametrize("finding", FINDINGS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_finding_is_read_or_refused(finding, tmp_path):
    TARGETS[finding.parent.name].attempt(finding.read_bytes(), tmp_path)


def test_damaged_index_is_used_safely(tmp_path):
    need(shutil.which("clang"), "clang")
    options = f"FUZZ_FOLDER={tmp_path}", "FUZZ_OPTIONS=-runs=3000 -seed=1"
    assert "Done 3000 runs" in run("setarch", "-R", "make", "-C", CHECKOUT, "fuzz-index", *options).stderr
