"""The report's bar charts as plain data, which the page and TensorBoard each draw in their way."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stager.report.facts import Facts, io_seconds
from stager.report.layers import LIBRARIES
from stager.report.listings import MOST_ROWS
from stager.report.parts import ALL_RANKS, SIZE_LABELS
from stager.report.wording import duration, known, number, rate
from stager.util.errors import printable
from stager.util.units import format_size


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

    by = "rank" if any(facts.ranks > 1 for facts in runs) else "process"
    charts = [
        bars("Time in I/O", "Inside calls, over all processes.", lambda facts: facts.run.times, duration),
        bars("Operations", "Reads include the empty ones.", _operations),
    ]
    if any(facts.run._tables.layers & LIBRARIES for facts in runs):
        charts += [
            bars("Time by layer", "Each includes the layers below it.", partial(_by_layer, _TIMES), duration),
            bars("Bytes by layer", "Totals count each byte once.", partial(_by_layer, _BYTES), format_size),
            bars("Bandwidth by layer", "Of one process, while in a call.", partial(_by_layer, _RATES), rate),
            bars("MPI-IO calls", "In a collective call, all ranks take part.", _collective),
        ]
    if not all(facts.sized for facts in runs):
        charts += [
            bars("File sizes", "How far each file was read.", lambda facts: facts.run.file_sizes["by_extent"]),
            bars("Output sizes", "How far each was written.", lambda facts: facts.run.file_sizes["by_write_extent"]),
        ]
    else:
        charts.append(bars("File sizes", "All files used.", lambda facts: facts.run.file_sizes["by_size"]))
    sampled = " Estimated from a sample." * any(facts.run.read_write_patterns.attrs["sampled"] for facts in runs)
    stdio = " Darshan cannot tell for stdio." * any(facts.run._tables.from_darshan for facts in runs)
    charts += [
        bars("Read sizes", "Reads by their bytes.", lambda facts: facts.run.read_sizes),
        bars("Write sizes", "Writes by their bytes.", lambda facts: facts.run.write_sizes),
        bars("Order of reads", _ORDER, lambda facts: facts.run.access_patterns["reads"]),
        bars("Order of writes", f"As for reads.{stdio}", lambda facts: facts.run.access_patterns["writes"]),
        bars("Kinds of files", "Whether each was read or written.", lambda facts: facts.run.kinds["files"].rename(str)),
        bars("Shared files", f"Files by how many {_PLURALS[by]} used them.", lambda facts: _sharing(facts, by)),
    ]
    if any(pd.notna(facts.run.read_write_patterns["first read"]) for facts in runs):
        caption = f"Bytes by what last happened to them.{sampled}"
        charts.append(bars("Reuse of bytes", caption, lambda facts: facts.run.read_write_patterns, format_size))
    charts.append(bars("Time by function", f"The slowest, up to {MOST_ROWS}.", partial(_functions, runs), duration))
    if any(len(facts.run.processes) > 1 for facts in runs):
        caption = f"The busiest, up to {MOST_ROWS}."
        charts.append(bars(f"Time in I/O by {by}", caption, lambda facts: _busiest(facts, by, len(runs) > 1), duration))
    return [chart for chart in charts if chart.values.fillna(0).to_numpy().any()]


_PLURALS = {"rank": "ranks", "process": "processes"}
_ORDER = "Consecutive: where the last ended. Sequential: further on. Random: further back."
_TIMES = {"read": "read_seconds", "write": "write_seconds", "metadata": "metadata_seconds"}
_BYTES = {"read": "bytes_read", "write": "bytes_written"}
_RATES = {"read": "read_bandwidth", "write": "write_bandwidth"}


def _by_layer(columns: dict[str, str], facts: Facts) -> "pd.Series[float]":
    layers = facts.run.layers
    values = {
        f"{layer} {verb}": layers.at[layer, name]
        for verb, name in columns.items()
        for layer in layers.index
        if verb == "metadata" or layers[f"{verb}s"].fillna(1)[layer]
    }
    return pd.Series(values, dtype="Float64")


def _collective(facts: Facts) -> "pd.Series[float]":
    calls = facts.run.layers.reindex(["MPI-IO"]).iloc[0]
    values = {}
    for verb in ("reads", "writes"):
        values[f"collective {verb}"] = calls[f"collective_{verb}"]
        values[f"independent {verb}"] = calls[verb] - calls[f"collective_{verb}"]
    return pd.Series(values | {"file views": calls["views"], "syncs": calls["syncs"]}, dtype="Float64")


def _functions(runs: list[Facts], facts: Facts) -> "pd.Series[float]":
    """Compared runs show the same functions."""
    slowest = pd.concat([each.run.functions["seconds"] for each in runs]).sort_values(ascending=False).index.unique()
    own = facts.run.functions["seconds"]
    seconds = own.reindex(slowest[:MOST_ROWS], fill_value=0 if len(own) else None)
    # A profile without functions' names has a `read` in each layer.
    names = [name for _, name in seconds.index]
    labels = [f"{layer} {name}" if names.count(name) > 1 else name for layer, name in seconds.index]
    return seconds.set_axis([printable(label) for label in labels])


def _operations(facts: Facts) -> "pd.Series[int]":
    return facts.run.operations.rename(lambda name: str(name).replace("_", " "))


def _sharing(facts: Facts, by: str) -> "pd.Series[int]":
    users = facts.run.files[_PLURALS[by]].dropna().to_numpy(np.int64)
    labels = [f"1 {by}", "2", "3 to 4", "5 to 16", "17 to 256", "over 256"]
    return pd.Series(np.bincount(np.searchsorted((1, 2, 4, 16, 256), users), minlength=len(labels)), labels)


def _busiest(facts: Facts, by: str, compared: bool) -> "pd.Series[float]":
    seconds = io_seconds(facts.run.ranks if by == "rank" else facts.run.processes)
    together = seconds[seconds.index == ALL_RANKS] / facts.ranks
    own = seconds[seconds.index != ALL_RANKS].nlargest(MOST_ROWS)
    # Two runs number their processes differently, so they are matched by place.
    places = [f"no. {place + 1}" if place else "busiest" for place in range(len(own))]
    own = own.set_axis(places if compared else [f"{by} {each}" for each in own.index])
    return pd.concat([own, together.set_axis(["shared, per rank"] * len(together))])
