"""What the benchmarks share. A method is a function of one `Trial`; `race` times several side by side.

benchmarks/hdd.py is a short example.
"""

from benchmarks.harness.arena import Arena
from benchmarks.harness.options import parser
from benchmarks.harness.race import Method, Result, race
from benchmarks.harness.report import Target, ratio, report
from benchmarks.harness.trial import STAGER, BenchmarkError, Trial

__all__ = [
    "STAGER",
    "Arena",
    "BenchmarkError",
    "Method",
    "Result",
    "Target",
    "Trial",
    "parser",
    "race",
    "ratio",
    "report",
]
