"""From measurements to a model, with its accuracy by cross-validation."""

from collections.abc import Callable
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold

from stager.calibration.cases import NEAR_TIE
from stager.calibration.learner import LEARNER, fit_timing, non_negative_fit
from stager.planning.features import Features, Inputs, features, read_inputs
from stager.planning.model import TIERS, CopyCost, Model, Tier, Timing, Writes
from stager.planning.write_features import CONCURRENCY, COUNTERS, write_features, write_inputs
from stager.profiles.table import Files, Floats, Rows
from stager.util.mounts import Mount

_FOLDS = 5
_COUNTERS = ("size", "opens", "reads", "consecutive_reads", "sequential_reads", "bytes_read", "extent")
_COPIER_CONCURRENCY = 32


class Samples(NamedTuple):
    """One row for each case, with the lower median of its repeats, because noise only adds time."""

    known: Features
    seconds: Floats  # a column for each tier
    inputs: Callable[[Features], Inputs]

    @classmethod
    def of_reads(cls, cases: list[dict[str, Any]]) -> "Samples":
        files = Files.of([b""] * len(cases), **{name: [case[name] for case in cases] for name in _COUNTERS})
        known = features(files, np.array([case["readers"] for case in cases]))
        return cls(known, _medians(cases), read_inputs)

    @classmethod
    def of_writes(cls, cases: list[dict[str, Any]]) -> "Samples":
        known = write_features({name: [case[name] for case in cases] for name in (*COUNTERS, *CONCURRENCY)})
        return cls(known, _medians(cases), write_inputs)

    def configurations(self) -> Rows:
        """A group number for each case. Cases with equal features share one, and so stay in the same fold."""
        table = np.column_stack(list(self.known.values())).round(6)
        return np.unique(table, axis=0, return_inverse=True)[1].ravel()

    def take(self, rows: Rows) -> "Samples":
        return Samples({name: column[rows] for name, column in self.known.items()}, self.seconds[rows], self.inputs)

    def fit(self) -> list[Timing]:
        return [fit_timing(self.inputs(self.known), seconds) for seconds in self.seconds.T]

    def predicted(self, timings: list[Timing]) -> Floats:
        return np.column_stack([timing.seconds(self.inputs(self.known)) for timing in timings])

    def ranges(self) -> dict[str, list[float]]:
        return {name: [float(column.min()), float(column.max())] for name, column in self.known.items()}


def _medians(cases: list[dict[str, Any]]) -> Floats:
    return np.array([[median_low(case[tier]) for tier in TIERS] for case in cases])


def fit_model(measurements: dict[str, Any], about: dict[str, Any] | None = None) -> Model:
    samples = Samples.of_reads(measurements["cases"])
    shared, local = (
        Tier(tier["folder"], Mount(**tier["mount"]), tier["lookup_seconds"], tier["stat_seconds"], timing)
        for tier, timing in zip(map(measurements["tiers"].get, TIERS), samples.fit(), strict=True)
    )
    about, writes = (about or {}) | _evaluate(samples), None
    if measurements.get("write_cases"):
        written = Samples.of_writes(measurements["write_cases"])
        on_shared, on_local = written.fit()
        about["writes"], writes = _evaluate(written), Writes(on_shared, on_local, written.ranges())
    copy = _copy_cost(measurements["copies"], shared.lookup_seconds)
    return Model(shared, local, copy, samples.ranges(), about, measurements, writes)


def _evaluate(samples: Samples) -> dict[str, Any]:
    folds = list(GroupKFold(_FOLDS).split(samples.seconds, groups=samples.configurations()))
    fitted = [samples.take(train).fit() for train, _ in folds]
    tests = [samples.take(test) for _, test in folds]
    measured = np.concatenate([test.seconds for test in tests])
    scores = score(np.concatenate(list(map(Samples.predicted, tests, fitted))), measured)
    local_wins = float(np.mean(measured[:, 1] < measured[:, 0]))
    return {
        "cases": len(measured),
        "learner": LEARNER,
        "accuracy": scores["accuracy"],
        "commonest_answer_accuracy": max(local_wins, 1 - local_wins),
        "local_wins": local_wins,
        "near_ties": float(np.mean(near_ties(measured))),
        "learners": {LEARNER: scores},
        "importance": _importance(fitted, tests),
    }


def score(predicted: Floats, measured: Floats) -> dict[str, float]:
    """How often the faster tier was named, and the saving's mean error as a share of the slower tier's time."""
    said, saved = (seconds[:, 0] - seconds[:, 1] for seconds in (predicted, measured))
    return {
        "accuracy": float(np.mean((said > 0) == (saved > 0))),
        "error": float(np.mean(np.abs(said - saved) / measured.max(axis=1))),
    }


def near_ties(seconds: Floats) -> Any:
    return seconds.max(axis=1) <= NEAR_TIE * seconds.min(axis=1)


def _importance(fitted: list[list[Timing]], tests: list[Samples]) -> dict[str, float]:
    """Each feature's share of the error that arises in held-out times when its values are shuffled."""
    rng, names = np.random.default_rng(0), list(tests[0].known)

    def error(shuffled: str | None) -> float:
        total = 0.0
        for timings, test in zip(fitted, tests, strict=True):
            known = {name: rng.permutation(each) if name == shuffled else each for name, each in test.known.items()}
            total += np.abs(np.log(test._replace(known=known).predicted(timings) / test.seconds)).sum()
        return total

    rises = np.maximum(np.array([error(name) for name in names]) - error(None), 0)
    shares = rises / (rises.sum() or 1)
    return {names[place]: round(float(shares[place]), 3) for place in np.argsort(-shares)}


def _copy_cost(copies: list[dict[str, float]], lookup_seconds: float) -> CopyCost:
    table = np.array([[copy["files"], copy["bytes"], copy["seconds"]] for copy in copies], float)
    per_file, per_byte = non_negative_fit(table[:, :2], table[:, 2])
    # The test files' names were cached and a data set's are not, so add a look-up. Noise can fit 0 for a byte.
    return CopyCost(
        per_file + lookup_seconds / _COPIER_CONCURRENCY, per_byte or float((table[:, 2] / table[:, 1]).min())
    )
