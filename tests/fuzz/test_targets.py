"""A seeded, quick run of each target of `make fuzz`."""

import random
import shutil

import pytest

from tests.fuzz.targets import PARSERS, TARGETS
from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.needs import need

ROUNDS = {"darshan": 15, "recording": 40, "saved-recording": 40}  # these make a report's frames each time
ROUNDS |= dict.fromkeys([*TARGETS["recorder"], *TARGETS["dftracer"]], 40)


def damage(seed, rng):
    damaged = bytearray(seed[: rng.choice([len(seed), len(seed), rng.randrange(1, len(seed))])])
    damaged[rng.randrange(len(damaged))] = rng.choice([rng.randrange(256), rng.choice(seed)])
    return bytes(damaged)


@pytest.mark.parametrize("name", PARSERS)
def test_seed_is_read_and_damage_is_read_or_refused(name, tmp_path):
    parser, rng = PARSERS[name], random.Random(0)
    seed = parser.seed()
    parser.parse(seed, tmp_path)
    for _ in range(ROUNDS.get(name, 200)):
        parser.attempt(damage(seed, rng), tmp_path)


@pytest.mark.parametrize("name", ["index", "journal", "pack", "events", "programs"])
def test_c_reads_damaged_input_safely(name, tmp_path):
    need(shutil.which("clang"), "clang")
    options = f"FUZZ_FOLDER={tmp_path}", "FUZZ_OPTIONS=-runs=3000 -seed=1"
    assert "Done 3000 runs" in run("setarch", "-R", "make", "-C", CHECKOUT, f"fuzz-{name}", *options).stderr
