"""Keeps the targets of `make fuzz` working."""

import random
import shutil

import pytest

from stager.util.errors import StagerError
from tests.fuzz.targets import TARGETS
from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.needs import need


@pytest.mark.parametrize("name", TARGETS)
def test_seed_is_read_and_damage_is_read_or_refused(name, tmp_path):
    target, rng, refused = TARGETS[name], random.Random(0), 0
    seed = target.seed()
    target.parse(seed, tmp_path)
    for _ in range(200):
        damaged = bytearray(seed[: rng.choice([len(seed), rng.randrange(1, len(seed))])])
        damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        try:
            target.parse(bytes(damaged), tmp_path)
        except StagerError:
            refused += 1
    assert 0 < refused < 200


def test_damaged_index_is_used_safely(tmp_path):
    need(shutil.which("clang"), "clang")
    options = f"FUZZ_FOLDER={tmp_path}", "FUZZ_OPTIONS=-runs=3000 -seed=1"
    assert "Done 3000 runs" in run("setarch", "-R", "make", "-C", CHECKOUT, "fuzz-index", *options).stderr
