"""Keeps the targets of `make fuzz` working, and replays what they have found."""

import shutil
from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS
from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.needs import need


@pytest.mark.parametrize("name", TARGETS)
def test_seed_is_read_and_findings_are_read_or_refused(name, tmp_path):
    TARGETS[name].parse(TARGETS[name].seed(), tmp_path)
    for finding in Path(__file__).parent.glob(f"findings/{name}/*"):
        TARGETS[name].attempt(finding.read_bytes(), tmp_path)


def test_damaged_index_is_used_safely(tmp_path):
    need(shutil.which("clang"), "clang")
    options = f"FUZZ_FOLDER={tmp_path}", "FUZZ_OPTIONS=-runs=3000 -seed=1"
    assert "Done 3000 runs" in run("setarch", "-R", "make", "-C", CHECKOUT, "fuzz-index", *options).stderr
