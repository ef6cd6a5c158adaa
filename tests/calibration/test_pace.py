from pathlib import Path

import numpy as np
import pytest

from stager.profiles import read_profile
from stager.profiles.pace import Pace, pace_of

LOGS = Path(__file__).parents[1] / "data/darshan"


def pace(*processes):
    """Each is (start, end, calls, seconds waited)."""
    return pace_of([np.array(processes, float).T])


def test_workers_that_are_forked_anew_each_epoch_count_once():
    epochs = [(start, start + 10, 1000, 4) for start in (1, 12, 23) for _ in range(4)]
    assert pace(*epochs) == pytest.approx(Pace(readers=4, seconds=30, waiting=12))


def test_an_idle_parent_is_no_reader():
    assert pace((0, 12, 5, 0), *[(1, 11, 10_000, 5)] * 2).readers == pytest.approx(2, abs=0.01)


def test_threads_show_in_the_time_waited():
    assert pace((0, 10, 1000, 80)).readers == pytest.approx(8)


def test_a_profile_without_times_has_one_reader(dataset):
    assert read_profile([str(dataset().root)]).pace == Pace(1, 0, 0)


@pytest.mark.parametrize(("log", "workers"), [("dataloader", 4), ("pytorch", 4), ("malware", 1)])
def test_darshan_logs_show_their_workers(log, workers):
    assert round(read_profile([str(LOGS / log)]).pace.readers) == workers
