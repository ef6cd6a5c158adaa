"""The report's bar charts and lists as plain data, which the page and TensorBoard each draw in their way."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stager.report.facts import Facts, io_seconds
from stager.report.parts import ALL_RANKS, SIZE_LABELS
from stager.report.wording import duration, known, number
from stager.util.errors import printable
from stager.util.units import format_size

_MOST_ROWS = 10


class Bars(NamedTuple):
    title: str
    caption: str
    values: pd.DataFrame  # a row for each label and a column for each run, with NaN for what is unknown
    write: Callable[[Any], str]

    @property
    def rows(self) -> list[tuple[str, list[tuple[float, str]]]]:
        """Each label with its bars, as a share of the longest and as text."""
        values = self.values.to_numpy()
        lengths = np.nan_to_num(values) / (np.nanmax(values, initial=0) or 1)
        return [
            (
                label,
                [(length, known(value, self.write)) for length, value in zip(lengths[row], values[row], strict=True)],
            )
            for row, label in enumerate(self.values.index)
        ]


def bar_charts(runs: list[Facts]) -> list[Bars]:
    def bars(title: str, caption: str, measure: Callable[[Facts], Any], write: Any = number) -> Bars:
        values = pd.concat([measure(facts).astype("Float64") for facts in runs], axis=1, ignore_index=True)
        table = pd.DataFrame(values.to_numpy(float, na_value=np.nan), values.index)
        # An empty bin between two others stays, to keep the scale; any other row of zeros says nothing.
        used = (table != 0).any(axis=1)
        bins = used[used.index.isin(SIZE_LABELS)]
        used[bins.index] = bins.cummax() & bins[::-1].cummax()[::-1]
        return Bars(title, caption, table[used], write)

    estimated = any(facts.run._tables.from_darshan for facts in runs)
    sizes = "Darshan records no sizes: this is how far each file was read." if estimated else "All files used."
    by = "rank" if any(facts.ranks > 1 for facts in runs) else "process"
    charts = [
        bars("Time in I/O", "Inside calls, over all processes.", lambda facts: facts.run.times, duration),
        bars("Operations", "Reads include the empty ones.", _operations),
        bars("File sizes", sizes, lambda facts: facts.run.file_sizes["by_extent" if estimated else "by_size"]),
        bars("Read sizes", "Reads by the bytes that they returned.", lambda facts: facts.run.read_sizes),
        bars("Order of reads", _ORDER, lambda facts: facts.run.access_patterns["reads"]),
        bars(
            "Order of writes",
            "Darshan cannot tell the order of calls through stdio." if estimated else "As for reads.",
            lambda facts: facts.run.access_patterns["writes"],
        ),
        bars("Kinds of files", "Whether each was read or written.", lambda facts: facts.run.kinds["files"].rename(str)),
        bars("Shared files", f"Files by how many {_PLURALS[by]} used them.", lambda facts: _sharing(facts, by)),
    ]
    if any(len(facts.run.processes) > 1 for facts in runs):
        caption = f"The busiest, up to {_MOST_ROWS}."
        charts.append(bars(f"Time in I/O by {by}", caption, lambda facts: _busiest(facts, by, len(runs) > 1), duration))
    return [chart for chart in charts if chart.values.fillna(0).to_numpy().any()]


_PLURALS = {"rank": "ranks", "process": "processes"}
_ORDER = "Consecutive: where the last ended. Sequential: further on. Random: further back."


def _operations(facts: Facts) -> "pd.Series[int]":
    return facts.run.operations.rename(lambda name: str(name).replace("_", " "))


def _sharing(facts: Facts, by: str) -> "pd.Series[int]":
    users = facts.run.files[_PLURALS[by]].dropna().to_numpy(np.int64)
    labels = [f"1 {by}", "2", "3 to 4", "5 to 16", "17 to 256", "over 256"]
    return pd.Series(np.bincount(np.searchsorted((1, 2, 4, 16, 256), users), minlength=len(labels)), labels)


def _busiest(facts: Facts, by: str, compared: bool) -> "pd.Series[float]":
    seconds = io_seconds(facts.run.ranks if by == "rank" else facts.run.processes)
    together = seconds[seconds.index == ALL_RANKS] / facts.ranks
    own = seconds[seconds.index != ALL_RANKS].nlargest(_MOST_ROWS)
    # Two runs number their processes differently, so they are matched by place.
    places = [f"no. {place + 1}" if place else "busiest" for place in range(len(own))]
    own = own.set_axis(places if compared else [f"{by} {each}" for each in own.index])
    return pd.concat([own, together.set_axis(["shared, per rank"] * len(together))])


def costliest(facts: Facts, by_folder: bool) -> list[list[str]]:
    """A heading, and the files or folders that took the most time."""
    files = facts.run.files
    columns = ["opens", "reads", "bytes_read", "bytes_written"]
    table = files[columns].assign(seconds=io_seconds(files), files=1)
    names = files["path"].tolist()
    if by_folder:
        numbers: dict[str, int] = {}
        folders = [numbers.setdefault(path[: path.rfind("/") + 1], len(numbers)) for path in names]
        table, names = table.groupby(np.array(folders, np.int64)).sum(), list(numbers)
    top = table.reset_index(drop=True).nlargest(_MOST_ROWS, "seconds")
    writers: dict[str, tuple[str, Any]] = {
        "Time": ("seconds", duration),
        **({"Files": ("files", number)} if by_folder else {}),
        "Opens": ("opens", number),
        "Reads": ("reads", number),
        "Read": ("bytes_read", format_size),
        "Written": ("bytes_written", format_size),
    }
    rows = [
        [printable(names[row] or "(no folder)"), *(known(top.at[row, name], write) for name, write in writers.values())]
        for row in top.index
    ]
    return [["Folder" if by_folder else "File", *writers], *rows]
