"""Figures as the report writes them."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from stager.util.units import format_size

UNKNOWN = "unknown"


def known(value: Any, write: Callable[[Any], str]) -> str:
    return UNKNOWN if pd.isna(value) else write(value)


def number(value: float) -> str:
    return f"{round(value):,}"


def duration(seconds: float) -> str:
    for unit, length, least in (("h", 3600, 7200), ("min", 60, 180), ("s", 1, 0.9995), ("ms", 1e-3, 0.9995e-3)):
        if seconds >= least:
            return f"{seconds / length:.3g} {unit}" if seconds / length < 999 else f"{seconds / length:,.0f} {unit}"
    return f"{seconds * 1e6:.3g} µs" if seconds else "0 s"


def rate(bytes_a_second: float) -> str:
    return f"{format_size(round(bytes_a_second))}/s"


def share(part: float, whole: float = 1) -> str:
    """Never rounds some to none, or most to all."""
    fraction = part / whole if whole else 0
    return "under 1%" if 0 < fraction < 0.005 else "over 99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"
