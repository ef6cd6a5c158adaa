import itertools
import random

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from stager.calibration import learner
from stager.calibration.cases import draw_cases
from stager.calibration.fitting import Samples, fit_model
from stager.planning.model import _sum_trees, coarse
from stager.planning.model_file import load_model, save_model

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


def fitted(rows):
    return fit_model({"tiers": {"shared": TIER, "local": TIER}, "copies": COPIES, "cases": rows})


def test_a_fitted_model_predicts_new_cases_from_its_file(tmp_path):
    save_model(fitted([simulated(case) for case in cases(200)]), tmp_path / "m")
    model = load_model(tmp_path / "m")
    known, truth = Samples.of([simulated(case) for case in cases(200, seed=1)])
    said = np.column_stack([tier.timing.seconds(known) for tier in (model.shared, model.local)])
    assert np.mean(said.argmin(axis=1) == truth.argmin(axis=1)) > 0.93
    assert np.median(np.abs(said / truth - 1)) < 0.1
    assert model.about["commonest_answer_accuracy"] < 0.75 < 0.9 < model.about["accuracy"]
    assert model.about["importance"]["readers"] == 0
    assert sum(model.about["importance"].values()) == pytest.approx(1, abs=0.01)
    assert model.copy == pytest.approx((1e-4, 1e-9), rel=0.01)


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
    known = Samples.of([simulated(case) for case in drawn]).known
    assert known["passes_per_open"].min() < 0.01 < 3 < known["passes_per_open"].max()
    assert known["consecutive"].min() < 0.05 < known["consecutive"].max() == 1
