"""StagedSampler around real PyTorch samplers. One process tries them all, since torch is slow to import."""

import json
from pathlib import Path

import pytest

from stager.torch import StagedSampler
from stager.util.errors import StagerError
from tests.support.commands import run

UNFORESEEABLE = {"draw by draw", "loop", "endless", "subclass with its own order"}
# Until other code draws from the generator.
FORESEEN_IN_PART = {"replacement, shared", "several passes, shared", "not read ahead"}


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(item in rest for item in part)


def test_order_and_random_streams_are_unchanged_and_the_order_is_announced(torch_python, node):
    folder = node(count=1, budget=2**28).job.folder
    result = run(torch_python, Path(__file__).with_name("samplers.py"), env={"STAGER_JOB": folder})
    kinds = json.loads(result.stdout)
    assert len(kinds) == 23
    for name, kind in kinds.items():
        assert kind["wrapped"] == kind["bare"], name
        assert is_subsequence(kind["announced"], kind["bare"]["order"]), name
        if name in UNFORESEEABLE:
            assert kind["announced"] == [], name
        elif name not in FORESEEN_IN_PART:
            assert len(kind["announced"]) > 0.95 * len(kind["bare"]["order"]), name
    assert result.stderr.count("stager: warning: the order of Custom cannot be seen ahead") == 1


def test_outside_a_job_it_gives_the_samplers_own_iterator():
    iterator = iter([2, 0, 1])
    assert iter(StagedSampler(iterator, ["a", "b", "c"])) is iterator


def test_a_sample_may_have_several_files_or_none(node, monkeypatch):
    node = node(count=6)
    monkeypatch.setenv("STAGER_JOB", node.job.folder)
    files = {10: (node.paths[4], node.paths[5]), 11: None, 12: node.paths[0]}
    order = [*range(5), 10, 11, "not a number", 13, 12]
    assert list(StagedSampler(order, files)) == order
    node.settle()
    assert node.copied == [4, 5, 0]


@pytest.mark.parametrize("paths", ["/data/train", (path for path in "ab")])
def test_paths_that_cannot_be_looked_up_are_refused(paths):
    with pytest.raises(StagerError, match="give a list"):
        StagedSampler([0, 1], paths)
