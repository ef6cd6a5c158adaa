"""Show a race's times and whether its targets were met."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from benchmarks.harness.race import Result


@dataclass(frozen=True)
class Target:
    what: str
    value: float | None  # None if a method that it needs did not run
    at_most: float | None = None
    at_least: float | None = None
    lower_bound: bool = False  # the true value is larger

    @property
    def met(self) -> bool:
        if self.value is None:
            return False
        low_enough = self.at_most is None or (self.value <= self.at_most and not self.lower_bound)
        return low_enough and (self.at_least is None or self.value >= self.at_least)

    def __str__(self) -> str:
        limits = {"at least": self.at_least, "at most": self.at_most}
        wanted = " and ".join(f"{word} {limit:g}" for word, limit in limits.items() if limit is not None)
        return f"{self.what}: {'over ' * self.lower_bound}{self.value:.3f} ({wanted})"


def ratio(
    results: Mapping[str, Result], name: str, other: str, at_most: float | None = None, at_least: float | None = None
) -> Target:
    """A target for one method's median time divided by another's."""
    if name not in results or other not in results or results[other].stopped:
        return Target(f"{name} / {other}", None, at_most, at_least)
    value = results[name].seconds / results[other].seconds
    return Target(f"{name} / {other}", value, at_most, at_least, results[name].stopped)


def report(title: str, results: Mapping[str, Result], targets: Sequence[Target], json_file: Path | None) -> bool:
    """True unless a measured target was missed."""
    measured = [target for target in targets if target.value is not None]
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    console.print(f"\n{title}", style="bold")
    console.print(_table(results))
    for target in measured:
        console.print(Text.assemble(("met     ", "green") if target.met else ("MISSED  ", "red"), str(target)))
    if json_file:
        methods = {
            name: {"seconds": result.seconds, "runs": result.runs, "stopped": result.stopped, "notes": result.notes}
            for name, result in results.items()
        }
        verdicts = [asdict(target) | {"met": target.met} for target in measured]
        with json_file.open("a") as file:
            print(json.dumps({"title": title, "methods": methods, "targets": verdicts}), file=file)
    return all(target.met for target in measured)


def _table(results: Mapping[str, Result]) -> Table:
    baseline = next(iter(results))
    notes = list(dict.fromkeys(key for result in results.values() for key in result.notes))
    headers = ["median s", "range", "runs", f"/ {baseline}", *notes]
    table = Table("method", *(Column(header, justify="right") for header in headers), box=box.SIMPLE_HEAD)
    for name, result in results.items():
        over = "> " * result.stopped
        table.add_row(
            name,
            f"{over}{result.seconds:.3f}",
            f"{min(result.runs):.3f}-{max(result.runs):.3f}" if len(result.runs) > 1 else "",
            str(len(result.runs)),
            f"{over}{result.seconds / results[baseline].seconds:.2f}",
            *(f"{round(result.notes[key], 2):,.10g}" if key in result.notes else "" for key in notes),
        )
    return table
