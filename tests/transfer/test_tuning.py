"""The tuner against made-up sources and a made-up clock."""

from collections import Counter

import pytest

from stager.transfer.tuning import Tuner

TICK = 0.01


def one_disk(concurrency):
    return 80


def parallel(streams, seconds_per_request=0.005):
    return lambda concurrency: min(concurrency, streams) / seconds_per_request


class Run:
    def __init__(self):
        self.tuner, self.now, self.work = Tuner(), 0.0, 0.0

    def against(self, source, seconds, source_bound=True):
        """Gives the share of the time spent at each concurrency."""
        shares = Counter()
        for _ in range(round(seconds / TICK)):
            self.now += TICK
            self.work += source(self.tuner.concurrency) * TICK
            self.tuner.observe(self.now, self.work, source_bound)
            shares[self.tuner.concurrency] += TICK / seconds
        return shares


@pytest.mark.parametrize(("streams", "concurrency"), [(8, 8), (32, 32), (64, 64), (1000, 128)])
def test_settles_on_the_lowest_concurrency_that_fills_the_source(streams, concurrency):
    run = Run()
    run.against(parallel(streams), 15)
    assert run.against(parallel(streams), 60)[concurrency] > 0.9
    assert not run.tuner.source_is_serial


def test_backs_off_from_one_disk_within_seconds_and_stays_there():
    run = Run()
    run.against(one_disk, 3)
    assert run.tuner.source_is_serial
    assert run.against(one_disk, 120)[2] > 0.95


def test_a_slow_but_parallel_source_is_not_taken_for_one_disk():
    run, far_away = Run(), parallel(64, seconds_per_request=0.2)
    shares = run.against(far_away, 60)
    assert shares[64] + shares[128] > 0.85
    assert not run.tuner.source_is_serial


def test_widens_again_when_the_source_recovers():
    run = Run()
    run.against(one_disk, 10)
    run.against(parallel(64), 30)
    assert run.against(parallel(64), 30)[64] > 0.9


def test_learns_nothing_while_the_source_is_not_the_limit():
    assert list(Run().against(one_disk, 30, source_bound=False)) == [64]
