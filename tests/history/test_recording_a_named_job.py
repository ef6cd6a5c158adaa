"""`stager record` and `stager run --name` in one command line: the user and the history both get the run."""

import sys

import pytest

from stager.recording import read_recording

STAGER = [sys.executable, "-m", "stager"]
RECORD = ["record", "-o", "rec", "--"]


@pytest.fixture
def named(scratch):
    return ["run", "--name=train", "--wait=all", "--dest", scratch, "--"]


@pytest.mark.parametrize("record_outside", [False, True])
def test_both_get_the_run(stager, job, named, dataset, tmp_path, record_outside):
    data = dataset()
    outer, inner = (RECORD, named) if record_outside else (named, RECORD)
    said = stager(*outer, *STAGER, *inner, "cksum", *data, cwd=tmp_path).stderr
    assert "recorded 20 files" in said
    assert set(map(bytes, data)) <= set(read_recording(tmp_path / "rec").paths)
    assert job(data).stats["hits"] == 20


def test_earlier_runs_in_the_folder_are_not_learnt(stager, named, dataset, tmp_path):
    stager(*RECORD, "cksum", *dataset(7), cwd=tmp_path)
    assert "recorded 3 files" in stager(*named, *STAGER, *RECORD, "cksum", *dataset(3), cwd=tmp_path).stderr


def test_a_recording_that_the_job_deleted_costs_only_itself(stager, named, dataset, tmp_path):
    script = f'{" ".join(STAGER + RECORD)} cksum "$1"; rm -r rec; cksum "$2" "$3"'
    said = stager(*named, "sh", "-c", script, "-", *dataset(3), cwd=tmp_path).stderr
    assert "recorded 2 files" in said
    assert "warning" not in said
