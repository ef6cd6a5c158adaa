import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from stager.calibration import learner
from stager.calibration.cases import draw_cases
from stager.calibration.fitting import Samples, fit_model
from stager.calibration.write_cases import draw_write_cases
from stager.planning.model import _sum_trees, coarse
from stager.planning.model_file import load_model, save_model
from stager.planning.prediction import predict
from stager.profiles.pace import Pace
from stager.profiles.table import Files, Profile, Totals
from tests.calibration.models import ELSEWHERE

SIZES = [round(1024 * 1.6**step) for step in range(20)]
TIER = {"folder": "/x", "mount": {"folder": "/", "kind": "x", "source": "x"}, "lookup_seconds": 0, "stat_seconds": 0}
COPIES = [{"files": 1000, "bytes": 1e7, "seconds": 0.11}, {"files": 10, "bytes": 1e9, "seconds": 1.001}]


def cases(count, seed=0):
    return list(itertools.islice(draw_cases(SIZES, 1, lambda case: case.reads * 1e-3, 0.2, seed), count))


def simulated(case):
    """Two tiers behind a page cache that never reads ahead of a run."""
    misses = pages = 0
    for reads in case.extents():
        cached, end = set(), None
        for offset, length in reads:
            new = set(range(offset // 4096, (offset + length - 1) // 4096 + 1)) - cached
            misses, pages, end = misses + (bool(new) and offset != end), pages + len(new), offset + length
            cached |= new
    shared, local = ((misses * wait + pages * 4096 / speed) / case.opens for wait, speed in ((2e-3, 1e9), (1e-4, 4e7)))
    return case.counters() | {"readers": 1, "shared": [shared, 9 * shared], "local": [local, local]}


def fitted(rows, **more):
    return fit_model({"tiers": {"shared": TIER, "local": TIER}, "copies": COPIES, "cases": rows, **more})


def test_a_fitted_model_predicts_new_cases_from_its_file(tmp_path):
    save_model(fitted([simulated(case) for case in cases(200)]), tmp_path / "m")
    model = load_model(tmp_path / "m")
    new = Samples.of_reads([simulated(case) for case in cases(200, seed=1)])
    said, truth = new.predicted([model.shared.timing, model.local.timing]), new.seconds
    assert np.mean(said.argmin(axis=1) == truth.argmin(axis=1)) > 0.93
    assert np.median(np.abs(said / truth - 1)) < 0.1
    assert model.about["commonest_answer_accuracy"] < 0.75 < 0.9 < model.about["accuracy"]
    assert model.about["importance"]["readers"] == 0
    assert sum(model.about["importance"].values()) == pytest.approx(1, abs=0.01)
    assert model.copy == pytest.approx((1e-4, 1e-9), rel=0.01)


def simulated_writes(count, seed):
    """The writers share each tier's bandwidth, and wait for each other in a file that they share."""
    for writers in (1, 4):
        for case in itertools.islice(draw_write_cases(writers, lambda case: 0.1, 1, 1 << 26, seed + writers), count):
            requests = (1 + case.writes + case.headers + case.syncs) * case.sharers
            amount = case.bytes_per_open * writers
            yield case.counters() | {
                "shared": [requests * 2e-3 + amount / 1e9],
                "local": [requests * 1e-4 + amount / 4e7],
            }


def test_a_fitted_model_predicts_new_writes_from_its_file(tmp_path):
    save_model(fitted(list(map(simulated, cases(20))), write_cases=list(simulated_writes(50, 0))), tmp_path / "m")
    model, new = load_model(tmp_path / "m"), Samples.of_writes(list(simulated_writes(100, 10)))
    assert new.predicted(model.writes[:2]) == pytest.approx(new.seconds, rel=0.05)
    assert model.about["writes"]["commonest_answer_accuracy"] < 0.8 < 0.95 < model.about["writes"]["accuracy"]


def test_readers_that_divide_a_file_do_not_each_pay_for_reading_ahead():
    model = load_model(ELSEWHERE)
    only_overshoot = model.shared.timing._replace(costs=[[0, 0, 0, 0, 1, 0, 0]] * 2)
    model = replace(model, shared=model.shared._replace(timing=only_overshoot))
    sizes = [4_000_000, 40_000_000]  # four readers read all of the first, and a tenth of the second
    files = Files.of([b"/a", b"/b"], size=sizes, extent=sizes, bytes_read=sizes[0], opens=4, reads=40)
    divided, sampled = predict(model, Profile(files, Totals.of(files), pace=Pace(readers=4))).shared
    assert divided < 1 < 1e6 < sampled


def test_cross_validation_does_not_flatter_a_model_of_noise():
    rng = random.Random(0)
    noise = [simulated(case) | {tier: [rng.uniform(1, 2)] * 3 for tier in ("shared", "local")} for case in cases(150)]
    measured_thrice = fitted(noise * 3)
    assert measured_thrice.about["accuracy"] < 0.66


def test_stored_trees_give_what_scikit_learn_does():
    inputs, others = coarse(np.random.default_rng(0).normal(size=(2, 300, 5)))
    forest = ExtraTreesRegressor(20, max_leaf_nodes=64, random_state=0).fit(inputs, np.sin(inputs).sum(axis=1))
    trees = [learner._export(tree, 1 / 20) for tree in forest]
    assert _sum_trees(trees, others) == pytest.approx(forest.predict(others), abs=1e-3)


def test_cases_are_distinct_stay_inside_their_files_and_cover_each_way_of_reading():
    drawn = cases(300)
    assert len({repr((case.size, case.extents()[0])) for case in drawn}) == 300
    assert all(0 <= at < at + n <= case.size for case in drawn for reads in case.extents() for at, n in reads)
    known = Samples.of_reads([simulated(case) for case in drawn]).known
    assert known["passes_per_open"].min() < 0.01 < 3 < known["passes_per_open"].max()
    assert known["consecutive"].min() < 0.05 < known["consecutive"].max() == 1
