"""The programs in examples/ that know nothing of stager."""

import json
import os
import sys

import pytest

from tests.support import CHECKOUT
from tests.support.commands import run, tool
from tests.support.needs import need


@pytest.mark.parametrize("name", ["image_folder", "shuffled_loader", "token_shards", "import_torch"])
def test_an_unchanged_program_prints_the_same_under_stager(name, tmp_path):
    need(tool("python"), "torch and torchvision in the prefix that STAGER_TEST_TOOLS names")
    program = [tool("python"), CHECKOUT / f"examples/{name}.py"]
    if name != "import_torch":
        program.append(tmp_path / "data")
        run(*program, "--generate", 70)
    os.mkdir(scratch := tmp_path / "scratch")
    staged = run(sys.executable, "-m", "stager", "run", "--name", name, "--dest", scratch, "--", *program)
    assert staged.stdout == run(*program).stdout != ""


def test_a_shuffled_loader_slides_through_a_small_disk(stager, tmp_path):
    """Without hints no copy is ever freed."""
    need(tool("python"), "torch in the prefix that STAGER_TEST_TOOLS names")
    program = [tool("python"), CHECKOUT / "examples/shuffled_loader.py", tmp_path / "data"]
    run(*program, "--generate", 400)
    options = ["--profile", tmp_path / "data", "--budget=15MB", "--dest", tmp_path, "--stats", tmp_path / "stats"]
    stager("run", *options, "--wait=all", "--", *program)
    assert json.loads((tmp_path / "stats").read_text())["evicted_files"] > 0
