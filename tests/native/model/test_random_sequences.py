"""STAGER_TEST_SEQUENCES=5000 makes a long run, with a new seed each time."""

import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.native.model.machine import Job

SEQUENCES = int(os.environ.get("STAGER_TEST_SEQUENCES", 0))


def test_same_answers_staged_and_unstaged(worlds):
    options = settings(
        max_examples=SEQUENCES or 100,
        derandomize=not SEQUENCES,
        stateful_step_count=30,
        phases=[Phase.generate],  # the copier's timing differs at each try, which misleads the shrinker
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Job(worlds), settings=options)
    worlds.close()
    print(f"{worlds.fully_copied} began fully copied; {worlds.hits} hits, {worlds.evictions} evictions")
    assert min(worlds.fully_copied, worlds.hits / 4, worlds.evictions) > options.max_examples / 2
