"""Random changes give the same results, and leave the same tree, as in a plain folder."""

import os
import sys

import pytest

from tests.support.commands import run
from tests.support.jobs import STAGER
from tests.transfer.outputs import mutate
from tests.transfer.outputs.conftest import tree

COUNT, STAGES = int(os.environ.get("STAGER_TEST_SEQUENCES", 120)), range(4)


@pytest.fixture
def compare(final, tmp_path):
    def check(count, run_stages):
        seeds = [str(seed) for seed in range(count)]
        for root in (final, plain := tmp_path / "plain"):
            for seed in seeds:
                mutate.furnish(root / seed)
        stages = [
            f'{sys.executable} -S {mutate.__file__} "$STAGER_OUTPUTS" {each} {" ".join(seeds)}' for each in STAGES
        ]
        expected = run("sh", "-ec", ";".join(stages), env={"STAGER_OUTPUTS": plain}).stdout.splitlines()
        printed, errors = run_stages(stages)
        assert [
            pair for pair in zip(sorted(printed.splitlines()), sorted(expected), strict=True) if len(set(pair)) > 1
        ] == []
        assert "warning" not in errors and sorted(os.listdir(final)) == sorted(seeds)
        assert [seed for seed in seeds if tree(final / seed) != tree(plain / seed)] == []

    return check


def test_on_one_node(stager, under, compare, dest):
    def run_stages(stages):
        done = stager(*under, "sh", "-ec", f"; {STAGER} flush;".join(stages))
        return done.stdout, done.stderr

    compare(COUNT, run_stages)
    assert not os.listdir(dest)


def test_on_two_nodes_in_turn(nodes, compare):
    def run_stages(stages):
        turns = [f"await {number}; {stage}; tell {number + 1}" for number, stage in enumerate(stages)]
        return nodes.complete("; ".join(["tell 0", *turns[::2]]), "; ".join(turns[1::2]))

    compare(COUNT // 4, run_stages)
