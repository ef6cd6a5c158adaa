"""The report's tables as text, which the page, the terminal and TensorBoard each lay out in their way."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stager.report.facts import Facts, io_seconds
from stager.report.wording import duration, known, number, rate
from stager.util.errors import printable
from stager.util.units import format_size

MOST_ROWS = 10
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "Time": ("seconds", duration),
    "Bandwidth": ("bandwidth", rate),
    "Files": ("files", number),
    "Ranks": ("ranks", number),
    "Processes": ("processes", number),
    "Use": ("kind", str),
    "Opens": ("opens", number),
    "Reads": ("reads", number),
    "Writes": ("writes", number),
    "Read": ("bytes_read", format_size),
    "Written": ("bytes_written", format_size),
}
_SUMMED = ["opens", "reads", "writes", "bytes_read", "bytes_written", "read_seconds", "write_seconds"]
_USUAL = ("Opens", "Reads", "Writes", "Read", "Written")


class Listing(NamedTuple):
    heading: list[str]
    rows: list[list[str]]
    bars: dict[str, list[float]]  # for some headings, each row's share of the largest value

    def without(self, *names: str) -> "Listing":
        kept = [place for place, name in enumerate(self.heading) if name not in names]
        heading, *rows = ([row[place] for place in kept] for row in (self.heading, *self.rows))
        return self._replace(heading=heading, rows=rows)


def costliest_files(facts: Facts) -> Listing:
    files = _slowest(facts.run.files)
    return _listing("File", files["path"].tolist(), files, _USUAL)


def costliest_folders(facts: Facts) -> Listing:
    files, numbers = facts.run.files, dict[str, int]()
    folders = np.array([numbers.setdefault(path[: path.rfind("/") + 1], len(numbers)) for path in files["path"]], int)
    sums = {name: files[name].groupby(folders).sum(min_count=1) for name in (*_SUMMED, "metadata_seconds")}
    top, names = _slowest(pd.DataFrame({**sums, "files": np.bincount(folders)})), list(numbers)
    return _listing("Folder", [names[row] or "(no folder)" for row in top.index], top, ("Files", *_USUAL))


def costliest_shared(facts: Facts) -> Listing:
    users = "Ranks" if facts.ranks > 1 else "Processes"
    files = facts.run.files
    files = _slowest(files, (files[users.lower()] > 1).fillna(False) & ~files["code"])
    return _listing("Shared file", files["path"].tolist(), files, (users, "Use", "Read", "Written"))


def layer_listing(facts: Facts) -> Listing:
    return _listing("Layer", facts.run.layers.index.tolist(), facts.run.layers, _USUAL)


def _slowest(table: pd.DataFrame, among: Any = slice(None)) -> pd.DataFrame:
    seconds = io_seconds(table)[among].nlargest(MOST_ROWS)
    top: pd.DataFrame = table.loc[seconds.index]
    return top.assign(seconds=seconds)


def _listing(title: str, names: list[str], table: pd.DataFrame, headings: Sequence[str]) -> Listing:
    busy = table["read_seconds"] + table["write_seconds"]
    moved = table["bytes_read"].astype("Float64") + table["bytes_written"]
    table = table.assign(bandwidth=moved / busy.where(busy > 0))
    texts = {
        each: [known(value, write) for value in table[name]]
        for each, (name, write) in _COLUMNS.items()
        if name in table
    }
    for row in np.flatnonzero((moved == 0).fillna(False)):
        texts["Bandwidth"][row] = "none"
    bars = {}
    for each in ("Time", "Bandwidth"):
        values = table[_COLUMNS[each][0]].to_numpy(float, na_value=0)
        bars[each] = (values / (values.max(initial=0) or 1)).tolist()
    headings = (*bars, *headings)
    rows = [[printable(name), *(texts[each][row] for each in headings)] for row, name in enumerate(names)]
    return Listing([title, *headings], rows, bars)
