"""What a model expects of a plan."""

from typing import NamedTuple

import numpy as np

from stager.planning.prediction import Prediction
from stager.profiles.table import Files, Mask, Rows
from stager.util.units import count, format_seconds

_HELD_OPEN_SECONDS = 0.25


class Gain(NamedTuple):
    """Seconds of the job's run time, over some files."""

    shared: float
    local: float
    copy: float

    @classmethod
    def of(cls, prediction: Prediction, rows: Rows | Mask) -> "Gain":
        return cls(*(float(column[rows].sum()) for column in (prediction.shared, prediction.local, prediction.copy)))

    @property
    def saved(self) -> float:
        return self.shared - self.local

    @property
    def net(self) -> float:
        return self.saved - self.copy

    def as_json(self) -> dict[str, float]:
        return {f"{name}_seconds": round(getattr(self, name), 6) for name in (*self._fields, "saved", "net")}

    def __str__(self) -> str:
        saved, copy = format_seconds(self.saved), format_seconds(self.copy)
        if self.saved <= 0:
            return "staging does not pay: the local tier reads these files no faster"
        if self.net <= 0:
            return f"staging does not pay: reading locally would save {saved}, and the copy would take {copy}"
        return f"about {format_seconds(self.net)}: reading locally saves {saved}, and the copy takes {copy}"


def wait_advice(files: Files, prediction: Prediction, chosen: Rows) -> str:
    """Advises --wait if much of the gain is in files held open: one opened before its copy stays on the source."""
    one_open_a_reader = files.opens[chosen] <= np.ceil(prediction.features["readers"][chosen])
    held = chosen[one_open_a_reader & (prediction.shared[chosen] > _HELD_OPEN_SECONDS)]
    if not len(held) or (at_stake := prediction.net[held].sum()) < 0.1 * abs(prediction.net[chosen].sum()):
        return ""
    return (
        f"{format_seconds(at_stake)} of the gain is in {count(len(held), 'file')} that the job opens once and keeps "
        "open, and is lost if the open comes before the copy; use --wait all, or #SBATCH --stage-wait=all"
    )
