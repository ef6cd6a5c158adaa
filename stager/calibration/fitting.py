"""From measurements to a model, with its accuracy by cross-validation."""

from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold

from stager.calibration.cases import NEAR_TIE
from stager.calibration.learner import LEARNER, fit_timing, non_negative_fit
from stager.planning.features import FEATURES, Features, features
from stager.planning.model import TIERS, CopyCost, Model, Tier, Timing
from stager.profiles.table import Files, Floats, Rows
from stager.util.mounts import Mount

_FOLDS = 5
_COUNTERS = ("size", "opens", "reads", "consecutive_reads", "sequential_reads", "bytes_read", "extent")
_COPIER_CONCURRENCY = 32


class Samples(NamedTuple):
    """One row for each case, with the lower median of its repeats, because noise only adds time."""

    known: Features
    seconds: Floats  # a column for each tier

    @classmethod
    def of(cls, cases: list[dict[str, Any]]) -> "Samples":
        files = Files.of([b""] * len(cases), **{name: [case[name] for case in cases] for name in _COUNTERS})
        known = features(files, np.array([case["readers"] for case in cases]))
        return cls(known, np.array([[median_low(case[tier]) for tier in TIERS] for case in cases]))

    def configurations(self) -> Rows:
        """A group number for each case. Cases with equal features share one, and so stay in the same fold."""
        table = np.column_stack(list(self.known.values())).round(6)
        return np.unique(table, axis=0, return_inverse=True)[1].ravel()

    def take(self, rows: Rows) -> "Samples":
        return Samples({name: column[rows] for name, column in self.known.items()}, self.seconds[rows])


def fit_model(measurements: dict[str, Any], about: dict[str, Any] | None = None) -> Model:
    samples = Samples.of(measurements["cases"])
    folds = list(GroupKFold(_FOLDS).split(samples.seconds, groups=samples.configurations()))
    fitted = [_fit(samples.take(train)) for train, _ in folds]
    tests = [samples.take(test) for _, test in folds]
    measured = np.concatenate([test.seconds for test in tests])
    scores = score(np.concatenate(list(map(_seconds, fitted, tests))), measured)
    local_wins = float(np.mean(measured[:, 1] < measured[:, 0]))
    evaluation = {
        "cases": len(measured),
        "learner": LEARNER,
        "accuracy": scores["accuracy"],
        "commonest_answer_accuracy": max(local_wins, 1 - local_wins),
        "local_wins": local_wins,
        "near_ties": float(np.mean(near_ties(measured))),
        "learners": {LEARNER: scores},
        "importance": _importance(fitted, tests),
    }
    shared, local = (
        Tier(tier["folder"], Mount(**tier["mount"]), tier["lookup_seconds"], tier["stat_seconds"], timing)
        for tier, timing in zip(map(measurements["tiers"].get, TIERS), _fit(samples), strict=True)
    )
    ranges = {name: [float(column.min()), float(column.max())] for name, column in samples.known.items()}
    copy = _copy_cost(measurements["copies"], shared.lookup_seconds)
    return Model(shared, local, copy, ranges, (about or {}) | evaluation, measurements)


def score(predicted: Floats, measured: Floats) -> dict[str, float]:
    """How often the faster tier was named, and the saving's mean error as a share of the slower tier's time."""
    said, saved = (seconds[:, 0] - seconds[:, 1] for seconds in (predicted, measured))
    return {
        "accuracy": float(np.mean((said > 0) == (saved > 0))),
        "error": float(np.mean(np.abs(said - saved) / measured.max(axis=1))),
    }


def near_ties(seconds: Floats) -> Any:
    return seconds.max(axis=1) <= NEAR_TIE * seconds.min(axis=1)


def _fit(samples: Samples) -> list[Timing]:
    return [fit_timing(samples.known, seconds) for seconds in samples.seconds.T]


def _seconds(timings: list[Timing], samples: Samples) -> Floats:
    return np.column_stack([timing.seconds(samples.known) for timing in timings])


def _importance(fitted: list[list[Timing]], tests: list[Samples]) -> dict[str, float]:
    """Each feature's share of the error that arises in held-out times when its values are shuffled."""
    rng = np.random.default_rng(0)

    def error(shuffled: str | None) -> float:
        total = 0.0
        for timings, test in zip(fitted, tests, strict=True):
            known = {name: rng.permutation(each) if name == shuffled else each for name, each in test.known.items()}
            total += np.abs(np.log(_seconds(timings, test._replace(known=known)) / test.seconds)).sum()
        return total

    rises = np.maximum(np.array([error(name) for name in FEATURES]) - error(None), 0)
    shares = rises / (rises.sum() or 1)
    return {FEATURES[place]: round(float(shares[place]), 3) for place in np.argsort(-shares)}


def _copy_cost(copies: list[dict[str, float]], lookup_seconds: float) -> CopyCost:
    table = np.array([[copy["files"], copy["bytes"], copy["seconds"]] for copy in copies], float)
    per_file, per_byte = non_negative_fit(table[:, :2], table[:, 2])
    # The test files' names were cached and a data set's are not, so add a look-up. Noise can fit 0 for a byte.
    return CopyCost(
        per_file + lookup_seconds / _COPIER_CONCURRENCY, per_byte or float((table[:, 2] / table[:, 1]).min())
    )
