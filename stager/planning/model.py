"""A storage model: how long one open of a file takes on each tier, and how long its copy. It needs numpy only."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stager.planning.features import Features, Inputs, read_inputs
from stager.profiles.table import Floats, Integers, Rows
from stager.util.mounts import Mount

TIERS = ("shared", "local")
_STEPS_PER_OCTAVE = 16

# A leaf's value, or [input, threshold, the tree for inputs up to the threshold, the tree for the others].
Tree = float | list[Any]


class Timing(NamedTuple):
    """Seconds per open: a sum of costs, times a correction whose logarithm is the sum of the trees."""

    concurrency: list[float]  # ascending numbers of readers or writers
    costs: list[list[float]]  # for each of those, the seconds per unit of each cost term
    trees: list[Tree]

    def seconds(self, inputs: Inputs) -> Floats:
        costs = [np.interp(inputs.concurrency, self.concurrency, column) for column in zip(*self.costs, strict=True)]
        summed: Floats = np.maximum((inputs.terms * np.column_stack(costs)).sum(axis=1), 1e-9)
        return summed * np.exp(_sum_trees(self.trees, inputs.of_trees)) if self.trees else summed


class Tier(NamedTuple):
    folder: str
    mount: Mount
    lookup_seconds: float  # for a name that the node has not seen
    stat_seconds: float  # for the size of an open file that was read before
    timing: Timing

    def seconds(self, known: Features, opens: Floats | Integers) -> Floats:
        """The look-up brings the attributes for the first open."""
        metadata: Floats = self.lookup_seconds + (opens - 1.0) * self.stat_seconds
        reading: Floats = opens * self.timing.seconds(read_inputs(known))
        return metadata + reading


class CopyCost(NamedTuple):
    seconds_per_file: float
    seconds_per_byte: float

    def seconds(self, sizes: Floats | Integers) -> Floats:
        total: Floats = self.seconds_per_file + self.seconds_per_byte * sizes.astype(float)
        return total


class Writes(NamedTuple):
    shared: Timing
    local: Timing
    ranges: dict[str, list[float]]


@dataclass(frozen=True)
class Model:
    shared: Tier
    local: Tier
    copy: CopyCost
    ranges: dict[str, list[float]]  # the lowest and highest measured value of each feature
    about: dict[str, Any] = field(default_factory=dict)  # date, host and accuracy; planning does not read it
    measurements: dict[str, Any] = field(default_factory=dict)  # from which it can be fitted again
    writes: Writes | None = None  # a model of version 1 knows reads only


def coarse(inputs: Floats) -> Floats:
    """Trees see their inputs in steps of 4%, so that similar files are looked up once."""
    steps: Floats = np.round(inputs * _STEPS_PER_OCTAVE)
    return steps / _STEPS_PER_OCTAVE


def _sum_trees(trees: list[Tree], inputs: Floats) -> Floats:
    rounded = np.ascontiguousarray(coarse(inputs), np.float32)
    as_keys = rounded.view(f"V{rounded.itemsize * rounded.shape[1]}").ravel()
    _, distinct, places = np.unique(as_keys, return_index=True, return_inverse=True)
    columns, total = rounded[distinct].T.copy(), np.zeros(len(distinct))
    rows: Rows = np.arange(len(distinct))
    pending = [(tree, rows) for tree in trees]
    while pending:
        node, rows = pending.pop()
        if not isinstance(node, list):
            total[rows] += node
        elif len(rows):
            column, threshold, low, high = node
            is_low = columns[column].take(rows) <= threshold
            pending += (low, rows.compress(is_low)), (high, rows.compress(~is_low))
    return total.take(places)
