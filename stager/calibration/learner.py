"""Fits one tier's times with scikit-learn. The result is plain numbers, which numpy can evaluate."""

from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression

from stager.planning.features import Inputs
from stager.planning.model import Timing, Tree, coarse
from stager.profiles.table import Floats

LEARNER = "linear costs + extra trees"


def fit_timing(inputs: Inputs, seconds: Floats) -> Timing:
    """Trees cannot extrapolate beyond the measured sizes, so they only correct a linear sum of costs."""
    linear = _fit_costs(inputs.concurrency, inputs.terms, seconds)
    forest = ExtraTreesRegressor(16, max_leaf_nodes=64, min_samples_leaf=2, max_features=0.7, random_state=0)
    forest.fit(coarse(inputs.of_trees), np.log(seconds / linear.seconds(inputs)))
    return linear._replace(trees=[_export(tree, 1 / len(forest)) for tree in forest])


def non_negative_fit(terms: Floats, seconds: Floats) -> list[float]:
    """Seconds per unit of each term, by reweighted least squares on the relative error, which damps outliers."""
    scale, expected, trust = np.maximum(terms.max(axis=0), 1), seconds, np.ones(len(seconds))
    for _ in range(3):
        line = LinearRegression(positive=True, fit_intercept=False).fit(terms / scale, seconds, trust / expected**2)
        expected = np.maximum(terms / scale @ line.coef_, seconds / 10)
        trust = 1 / np.maximum(np.abs(seconds / expected - 1) / 0.2, 1)
    return [float(f"{cost:.5g}") for cost in line.coef_ / scale]


def _fit_costs(concurrency: Floats, terms: Floats, seconds: Floats) -> Timing:
    """Each concurrency adds to the costs of the next lower one, so that few cases suffice to fit it."""
    levels = np.unique(concurrency)
    steps = non_negative_fit(np.hstack([terms * (concurrency >= level)[:, None] for level in levels]), seconds)
    return Timing(levels.tolist(), np.reshape(steps, (len(levels), -1)).cumsum(axis=0).tolist(), [])


def _export(estimator: Any, weight: float, node: int = 0) -> Tree:
    tree = estimator.tree_
    if tree.children_left[node] < 0:
        return round(weight * float(tree.value[node, 0, 0]), 5)
    branches = (_export(estimator, weight, side[node]) for side in (tree.children_left, tree.children_right))
    return [int(tree.feature[node]), round(float(tree.threshold[node]), 5), *branches]
