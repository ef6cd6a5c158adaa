"""The headline figures of a run, and how they changed between two."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from stager.report.facts import Facts
from stager.report.findings import Finding
from stager.report.wording import duration, known, number, rate, share
from stager.util.units import format_size

_NOISE = 1.1  # two runs of one job easily differ by this factor


class Figure(NamedTuple):
    name: str
    values: list[Any]  # one for each run
    write: Callable[[Any], str]

    @property
    def texts(self) -> list[str]:
        return [known(value, self.write) for value in self.values]

    @property
    def change(self) -> str:
        before, after = self.values[0], self.values[-1]
        if pd.isna(before) or pd.isna(after) or (not before and after):
            return ""
        if before == after:
            return "same"
        return f"{after / before:,.1f}x" if after >= 2 * before else f"{after / before - 1:+.0%}"


def figures(runs: list[Facts]) -> list[Figure]:
    def figure(name: str, measure: Callable[[Facts], Any], write: Callable[[Any], str]) -> Figure:
        return Figure(name, [measure(facts) for facts in runs], write)

    found = [
        figure("Duration", lambda facts: facts.run.seconds, duration),
        figure("Time in I/O, summed", lambda facts: facts.io_seconds, duration),
        figure("Read", lambda facts: facts.run.totals["bytes_read"], format_size),
        figure("Written", lambda facts: facts.run.totals["bytes_written"], format_size),
        figure("Read bandwidth", lambda facts: facts.run.bandwidth.loc["read", "over_run"], rate),
        figure("Write bandwidth", lambda facts: facts.run.bandwidth.loc["write", "over_run"], rate),
        figure("Files", lambda facts: len(facts.run.files), number),
        figure("Reads", lambda facts: facts.run.totals["reads"], number),
        figure("Writes", lambda facts: facts.run.totals["writes"], number),
        figure("Processes", lambda facts: max(facts.ranks, int((facts.run.processes["members"] == 1).sum())), number),
    ]
    if any(facts.hits for facts in runs):
        found.append(figure("Opens served locally", lambda facts: facts.run.totals["hits"], number))
    return found


def comparison(before: Facts, after: Facts) -> Finding:
    old, new = before.run, after.run
    evidence = (
        f"It took {duration(new.seconds)} against {duration(old.seconds)}. Time in I/O, over all processes, went from "
        f"{duration(before.io_seconds)} to {duration(after.io_seconds)}."
    )
    old_bytes, new_bytes = (facts.inputs["bytes_read"].sum() for facts in (before, after))
    if old.truncated or new.truncated:
        advice = "A profile is incomplete, so only the durations can be compared. Record both runs in full."
    elif max(old_bytes, new_bytes) > _NOISE * min(old_bytes, new_bytes):
        evidence += f" But it read {format_size(new_bytes)} of input, and the first {format_size(old_bytes)}."
        return Finding("caution", "The two runs did different work", evidence, "Compare runs on the same data.")
    elif old._tables.sources != new._tables.sources:
        advice = "Darshan times the whole process, other profilers its first call to its last. Record both in one way."
    else:
        advice = "Caches and other users' load also change such times. Repeat both runs before you rely on the figure."
    if new.seconds and old.seconds > _NOISE * new.seconds:
        return Finding("good", f"The second run was {old.seconds / new.seconds:,.1f} times as fast", evidence, advice)
    if old.seconds and new.seconds > _NOISE * old.seconds:
        return Finding(
            "problem", f"The second run took {share(new.seconds / old.seconds - 1)} longer", evidence, advice
        )
    return Finding("note", "The two runs took about as long", evidence, advice)
