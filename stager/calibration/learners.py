"""The learners. Each is fitted with scikit-learn, and ends as plain numbers that numpy can evaluate."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from stager.planning.features import TERMS, Features, cost_terms, tree_inputs
from stager.planning.model import Timing, Tree, coarse
from stager.profiles.table import Floats


class Learner(NamedTuple):
    sums_costs: bool  # trees cannot see beyond the measured sizes; on top of summed costs they need not
    grow: Callable[[Floats, Floats], list[Tree]] | None

    def fit(self, known: Features, seconds: Floats) -> Timing:
        terms = cost_terms(known)
        flat = Timing([1], [[1.0] + [0.0] * (len(TERMS) - 1)], [])
        timing = _fit_costs(known["readers"], terms, seconds) if self.sums_costs else flat
        if self.grow is None:
            return timing
        inputs = coarse(tree_inputs(known, terms))
        return timing._replace(trees=self.grow(inputs, np.log(seconds / timing.seconds(known))))


def non_negative_fit(terms: Floats, seconds: Floats) -> list[float]:
    """Seconds per unit of each term, by relative error, and with little heed of outliers."""
    scale, expected, trust = np.maximum(terms.max(axis=0), 1), seconds, np.ones(len(seconds))
    for _ in range(3):
        line = LinearRegression(positive=True, fit_intercept=False).fit(terms / scale, seconds, trust / expected**2)
        expected = np.maximum(terms / scale @ line.coef_, seconds / 10)
        trust = 1 / np.maximum(np.abs(seconds / expected - 1) / 0.2, 1)
    return [float(f"{cost:.5g}") for cost in line.coef_ / scale]


def _fit_costs(readers: Floats, terms: Floats, seconds: Floats) -> Timing:
    """Each further level of readers adds to the costs of the one below, so the few cases that it has suffice."""
    levels = np.unique(readers)
    steps = non_negative_fit(np.hstack([terms * (readers >= level)[:, None] for level in levels]), seconds)
    return Timing(levels.tolist(), np.reshape(steps, (len(levels), -1)).cumsum(axis=0).tolist(), [])


def _export(estimator: Any, weight: float = 1, node: int = 0) -> Tree:
    tree = estimator.tree_
    if tree.children_left[node] < 0:
        return round(weight * float(tree.value[node, 0, 0]), 5)
    branches = (_export(estimator, weight, side[node]) for side in (tree.children_left, tree.children_right))
    return [int(tree.feature[node]), round(float(tree.threshold[node]), 5), *branches]


def _tree(inputs: Floats, target: Floats) -> list[Tree]:
    return [_export(DecisionTreeRegressor(max_depth=8, min_samples_leaf=3, random_state=0).fit(inputs, target))]


def _forest(inputs: Floats, target: Floats) -> list[Tree]:
    forest = ExtraTreesRegressor(16, max_leaf_nodes=64, min_samples_leaf=2, max_features=0.7, random_state=0)
    return [_export(tree, 1 / len(forest)) for tree in forest.fit(inputs, target)]


def _boosting(inputs: Floats, target: Floats) -> list[Tree]:
    boosted = GradientBoostingRegressor(
        n_estimators=60, learning_rate=0.12, max_depth=4, min_samples_leaf=4, max_features=0.5, random_state=0
    ).fit(inputs, target)
    return [float(target.mean()), *(_export(tree, boosted.learning_rate) for (tree,) in boosted.estimators_)]


LEARNERS = {
    "decision tree": Learner(False, _tree),
    "linear costs": Learner(True, None),
    "linear costs + decision tree": Learner(True, _tree),
    "linear costs + extra trees": Learner(True, _forest),
    "linear costs + boosting": Learner(True, _boosting),
}
