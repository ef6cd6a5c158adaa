"""One run's rows of a spooled table, and sums over them that never hold all rows at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stager.profiles.table import Floats, Integers, Mask
from stager.report.parts import FIRST_MOMENTS, LAST_MOMENTS, MISSING, Columns, blank, is_missing
from stager.report.spool import SpooledTable

_ON_THE_CLOCK = (*FIRST_MOMENTS, *LAST_MOMENTS, "start")
_PAIRS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Rows:
    table: SpooledTable
    files: Mask  # which belong to the run
    numbers: Integers  # the run's number for each process of the spool, or -1
    shifts: Floats  # for each process of the run: from its part's clock to the run's
    layers: NDArray[np.uint8]  # for each file, a bit for each layer whose rows belong

    def at(self, layers: int) -> "Rows":
        """The rows of these layers, a bit for each, whether or not they count in totals."""
        return replace(self, layers=np.broadcast_to(np.uint8(layers), len(self.files)))

    def only(self, files: "pd.Index[int] | None" = None, processes: "pd.Index[int] | None" = None) -> "Rows":
        rows = self
        if files is not None:
            rows = replace(rows, files=self.files & np.isin(np.arange(len(self.files)), files))
        if processes is not None:
            rows = replace(rows, numbers=np.where(np.isin(self.numbers, processes), self.numbers, -1))
        return rows

    def batches(self, *names: str) -> Iterator[Columns]:
        """These columns, with `file`, `process` and `layer`."""
        layers = self.layers * self.files
        for batch in self.table.batches(*{"file", "process", "layer", *names}):
            batch["process"] = self.numbers[batch["process"]]
            wanted = (batch["process"] >= 0) & (layers[batch["file"]] >> batch["layer"].astype(np.uint8) & 1 > 0)
            if not wanted.all():
                batch = {name: column[wanted] for name, column in batch.items()}
            for name in batch.keys() & _ON_THE_CLOCK:
                batch[name] = np.maximum(batch[name] + self.shifts[batch["process"]], 0)
            yield batch

    def column(self, name: str) -> NDArray[Any]:
        return np.concatenate([blank(name, 0), *(batch[name] for batch in self.batches(name))])

    def total(self, name: str) -> Any:
        """The sum over the rows that can tell; NA if there are rows, and none can."""
        total, known, rows = blank(name, 0).sum(), 0, 0
        for batch in self.batches(name):
            values = batch[name][~is_missing(batch[name])]
            total, known, rows = total + values.sum(), known + len(values), rows + len(batch[name])
        return total if known or not rows else pd.NA

    def sums(self, name: str, key: str) -> tuple[NDArray[Any], Mask]:
        """For each file or process: the sum of what is known, and whether any of its rows cannot tell."""
        sums, lacking = np.zeros(self._size(key), blank(name, 0).dtype), np.zeros(self._size(key), bool)
        for batch in self.batches(name):
            missing = is_missing(batch[name])
            lacking[batch[key][missing]] = True
            added = ~missing & (batch[name] != 0)  # a page of zeros takes no memory until it is written
            np.add.at(sums, batch[key][added], batch[name][added])
        return sums, lacking

    def extremes(self, name: str, pick: np.ufunc) -> NDArray[Any]:
        """For each file. `pick` is fmax, or for moments also fmin."""
        found = blank(name, len(self.files))
        for batch in self.batches(name):
            pick.at(found, batch["file"], batch[name])
        return found

    def pairs(self) -> Iterator[tuple[Integers, Integers]]:
        """Each file with each process that used it, once. All of a file's pairs come together."""
        shares = self.table.rows // max(_PAIRS_AT_ONCE, 2 * len(self.files)) + 1
        for share in range(shares):
            keys = ((each["file"] << 32 | each["process"])[each["file"] % shares == share] for each in self.batches())
            yield distinct_pairs(np.concatenate([np.zeros(0, np.int64), *keys]))

    def _size(self, key: str) -> int:
        return len(self.files if key == "file" else self.shifts)


def distinct_pairs(keys: Integers) -> tuple[Integers, Integers]:
    """The high and the low halves of the distinct keys."""
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys >> 32, keys & 0xFFFFFFFF


def nullable(values: NDArray[Any], missing: Mask | None = None) -> Any:
    """As pandas's Int64 or Float64, without a copy."""
    if values.dtype.kind == "f":
        return pd.arrays.FloatingArray(values, np.isnan(values) if missing is None else missing)
    return pd.arrays.IntegerArray(values, values == MISSING if missing is None else missing)
