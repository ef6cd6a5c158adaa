"""Launchers that set or clear LD_PRELOAD for their children."""

import sys

import pytest

SYSTEM = "import os, sys; os.environ['LD_PRELOAD'] = ''; os.system('cat ' + sys.argv[1])"


@pytest.fixture
def summary(stager, tmp_path, dest):
    def run(options, *command):
        (tmp_path / "data").write_text("sample")
        job = stager("run", *options, "--dest", dest, "--wait", "all", "--", *command, tmp_path / "data")
        assert job.stdout == "sample"
        return job.stderr

    return run


@pytest.mark.parametrize(
    "launcher, program",
    [
        (["sh", "-c", 'export LD_PRELOAD=libm.so.6; cat "$0"'], "cat"),
        (["env", "-i", "cat"], "cat"),
        ([sys.executable, "-c", SYSTEM], "sh"),
    ],
)
def test_the_summary_names_the_program_and_the_cause(summary, manifest, tmp_path, launcher, program):
    said = summary(["--manifest", manifest([(tmp_path / "data", 6)])], *launcher)
    assert f"the reads of {program} were not seen" in said
    assert "`export LD_PRELOAD=LIBRARY:$LD_PRELOAD`" in said
    assert "no planned file was opened" not in said


def test_the_advice_works(summary, manifest, tmp_path):
    script = 'export LD_PRELOAD=libm.so.6:$LD_PRELOAD; cat "$0"'
    said = summary(["--manifest", manifest([(tmp_path / "data", 6)])], "sh", "-c", script)
    assert "served 1 of 1" in said
    assert "LD_PRELOAD" not in said


def test_a_named_job_is_told_on_each_run(summary):
    for _ in range(2):
        assert "the reads of cat were not seen" in summary(["--name", "job"], "env", "LD_PRELOAD=libm.so.6", "cat")
