"""A run's I/O as pandas frames. docs/reports.md describes their columns."""

import fnmatch
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stager.profiles.table import Integers
from stager.recording.rows import SIZE_BIN_TOPS
from stager.report.breakdown import breakdown, function_sums
from stager.report.layers import chosen_layers, counted_layers
from stager.report.parts import (
    COUNTS,
    DURATIONS,
    FIRST_MOMENTS,
    LAST_MOMENTS,
    LAYERS,
    LIBRARY_COUNTS,
    MISSING,
    OPERATIONS,
    READ_BINS,
    SIZE_LABELS,
    SIZES,
    WRITE_BINS,
)
from stager.report.reuse import read_write_patterns
from stager.report.rows import Rows, distinct_pairs, nullable
from stager.report.sources import read_sources
from stager.report.spool import Spool
from stager.report.tables import KINDS, Tables, categories, tabulate
from stager.report.timeline import Transfers, best_transfers, rates
from stager.util.errors import UsageError

Name = str | bytes | os.PathLike[str]
_SUMMED = [*COUNTS, *DURATIONS]


def load_profile(source: Name | Iterable[Name]) -> "Run":
    """Read a Darshan log, a recording, a trace, a folder of them, or a list of these that make up one run."""
    spool = Spool()
    found = read_sources([os.fsdecode(each) for each in _several(source)], spool)
    return Run(tabulate([part for parts in found.values() for part in parts], spool))


class _Usage(NamedTuple):
    processes: Integers  # of each file
    ranks: Integers  # of each file
    process_files: Integers
    rank_files: dict[int, int]


class Run:
    """Each frame is made when first used. Times are seconds since `start`; what the source cannot tell is NA."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.start = pd.Timestamp(tables.start, unit="s", tz="UTC")
        self.seconds = tables.seconds
        self.truncated = tables.truncated
        self.warnings = tables.warnings

    def __repr__(self) -> str:
        return f"<stager run: {len(self.files):,} files, {len(self.processes):,} processes, {self.seconds:.3g} s>"

    def filter(
        self,
        *,
        rank: int | Iterable[int] | None = None,
        process: int | Iterable[int] | None = None,
        file: Name | Iterable[Name] | None = None,
        kind: str | Iterable[str] | None = None,
        layer: str | Iterable[str] | None = None,
    ) -> "Run":
        """The same frames for part of the run. A `file` is a path, a folder, a name, or a pattern like `*.jpg`."""
        tables = self._tables
        processes, files = tables.processes, tables.files
        if rank is not None:
            processes = processes[processes["rank"].isin(_several(rank))]
        if process is not None:
            processes = processes[processes.index.isin(_several(process))]
        if kind is not None:
            kinds = [each.lower() for each in _several(kind)]
            if unknown := set(kinds) - set(KINDS):
                raise UsageError(f"'{min(unknown)}' is no kind of file", f"the kinds are {', '.join(KINDS)}")
            files = files[files["kind"].isin(kinds)]
        if file is not None:
            patterns = [os.path.expanduser(os.fsdecode(each)) for each in _several(file)]
            files = files[np.array([any(_matches(path, each) for each in patterns) for path in files["path"]], bool)]

        layers, counted = tables.layers, tables.records.layers
        if layer is not None:
            layers = chosen_layers(_several(layer), layers)
            counted = counted_layers(tables.records, layers)

        def kept(rows: Rows) -> Rows:
            return replace(rows.only(files.index, processes.index), layers=counted)

        heat = kept(tables.heat)
        if file is not None or kind is not None:
            heat = heat.only(files.index[:0])  # it knows no files
        rows: dict[str, Any] = {"records": kept(tables.records), "calls": kept(tables.calls), "heat": heat}
        return Run(replace(tables, files=files, processes=processes, layers=layers, **rows))

    def by(self, *keys: str) -> pd.DataFrame:
        """Calls, bytes, time and bandwidth for each "rank", "process", "file" or "layer", or for combinations."""
        return breakdown(self._tables, keys)

    @cached_property
    def layers(self) -> pd.DataFrame:
        """From the top. A layer's time includes that of the layers below it, so the rows do not add up."""
        return self.by("layer")

    @cached_property
    def functions(self) -> pd.DataFrame:
        """Single calls summed by layer and function, the slowest first. Empty if the source has none."""
        return function_sums(self._tables)

    @cached_property
    def records(self) -> pd.DataFrame:
        """A row for each file, process and layer that counts in totals."""
        names = (*SIZES, *COUNTS, *READ_BINS, "slowest_rank", *DURATIONS, *FIRST_MOMENTS, *LAST_MOMENTS)
        return self._frame(self._tables.records, *names, "slowest_seconds", *WRITE_BINS, *LIBRARY_COUNTS)

    @cached_property
    def calls(self) -> pd.DataFrame:
        """Single calls in order of time, from a trace, DXT or a recording that has them. Otherwise empty."""
        rows = self._tables.calls
        calls = self._frame(rows, "offset", "bytes", "start", "seconds")
        calls.insert(5, "operation", categories(rows.column("operation"), OPERATIONS))
        calls["function"] = categories(rows.column("function"), tuple(self._tables.functions))
        return calls.sort_values("start", kind="stable", ignore_index=True)

    @cached_property
    def files(self) -> pd.DataFrame:
        records, usage, named = self._tables.records, self._usage, self._tables.files
        used = np.flatnonzero(usage.processes)
        rows = slice(None) if len(used) == len(usage.processes) else used  # a slice makes no copy
        columns: dict[Any, Any] = {
            **dict(named.reindex(used).items()),
            **{name: nullable(records.extremes(name, np.fmax)[rows]) for name in SIZES},
            "ranks": nullable(usage.ranks[rows], usage.ranks[rows] == 0),
            "processes": usage.processes[rows],
            **{name: nullable(*(each[rows] for each in records.sums(name, "file"))) for name in _SUMMED},
            **{name: nullable(records.extremes(name, np.fmin)[rows]) for name in FIRST_MOMENTS},
            **{name: nullable(records.extremes(name, np.fmax)[rows]) for name in LAST_MOMENTS},
        }
        return pd.DataFrame(columns, pd.Index(used, name="file"), copy=False)

    @cached_property
    def processes(self) -> pd.DataFrame:
        """Those that used a file."""
        sums = {name: nullable(*self._tables.records.sums(name, "process")) for name in _SUMMED}
        each = pd.DataFrame({"files": self._usage.process_files, **sums})
        return self._tables.processes.join(each[each["files"] > 0], how="inner").rename_axis("process")

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """Rank -1 holds the files that all ranks used, which Darshan does not tell apart."""
        groups = self.processes.groupby("rank")[_SUMMED]
        sums = groups.sum().where(groups.count().eq(groups.size(), axis=0))  # missing if any part of it is
        sums.insert(0, "files", np.array([self._usage.rank_files[rank] for rank in sums.index], np.int64))
        return sums

    @cached_property
    def shared_files(self) -> pd.DataFrame:
        """Used by more than one rank or process."""
        return self.files[self.files["processes"] > 1]

    @cached_property
    def totals(self) -> "pd.Series[Any]":
        """Sums over the records that can tell."""
        sums = {name: self._tables.records.total(name) for name in _SUMMED}
        return pd.Series({"files": int(np.count_nonzero(self._usage.processes)), **sums}, dtype=object)

    @cached_property
    def operations(self) -> "pd.Series[int]":
        names = ["opens", "reads", "empty_reads", "writes", "seeks", "stats", "mmaps", "syncs"]
        return self.totals[names].astype("Int64").rename("calls")

    @cached_property
    def times(self) -> "pd.Series[float]":
        """Seconds inside calls, summed over processes and threads."""
        seconds = {name: self.totals[f"{name}_seconds"] for name in ("read", "write", "metadata")}
        return pd.Series(seconds, dtype="Float64", name="seconds")

    @cached_property
    def bandwidth(self) -> pd.DataFrame:
        """Bytes a second: over the whole run, and while a call was under way."""
        moved = pd.Series({"read": self.totals["bytes_read"], "write": self.totals["bytes_written"]}, dtype="Int64")
        busy = self.times[["read", "write"]]
        rates = {"over_run": moved / (self.seconds or pd.NA), "in_calls": moved / busy.where(busy > 0)}
        return pd.DataFrame({"bytes": moved, **rates}).astype({"over_run": "Float64"})

    @cached_property
    def file_sizes(self) -> pd.DataFrame:
        """Files by true size, which only a recording has, and by how far they were read or written."""
        counts = {}
        for name in SIZES:
            sizes = self.files[name].dropna().to_numpy(np.int64)
            bins = np.searchsorted(SIZE_BIN_TOPS, sizes if name == "size" else sizes[sizes > 0])
            counts[f"by_{name}"] = pd.Series(np.bincount(bins, minlength=len(SIZE_LABELS)), list(SIZE_LABELS), "Int64")
            if len(self.files) and not len(sizes):
                counts[f"by_{name}"][:] = pd.NA
        return pd.DataFrame(counts)

    @cached_property
    def read_sizes(self) -> "pd.Series[int]":
        """Reads by the bytes that they returned."""
        return self._sizes("reads", ("empty_reads", *READ_BINS), ("empty", *SIZE_LABELS))

    @cached_property
    def write_sizes(self) -> "pd.Series[int]":
        return self._sizes("writes", WRITE_BINS, SIZE_LABELS)

    @cached_property
    def read_write_patterns(self) -> "pd.Series[int]":
        """Bytes by what last happened to them, in any process. `attrs["sampled"]` says if these are estimates."""
        patterns = read_write_patterns(self._tables.calls, self._moved)
        return patterns.mask(self.bandwidth["bytes"].hasnans & (patterns == 0))

    @cached_property
    def access_patterns(self) -> pd.DataFrame:
        """Calls that began where the last one ended (consecutive), further on (sequential), or before (random)."""
        records, counts = self._tables.records, {}
        for verb in ("reads", "writes"):
            consecutive, forward = (self._known(f"{name}_{verb}") for name in ("consecutive", "sequential"))
            batches = records.batches(verb, f"sequential_{verb}")
            unknown = sum(np.maximum(rows[verb], 0)[rows[f"sequential_{verb}"] == MISSING].sum() for rows in batches)
            counts[verb] = [consecutive, forward - consecutive, self._known(verb) - forward - unknown, unknown]
        return pd.DataFrame(counts, ["consecutive", "sequential", "random", "unknown"], dtype="Int64").clip(lower=0)

    @cached_property
    def kinds(self) -> pd.DataFrame:
        """Files by whether, and in which order, they were read and written."""
        groups = self.files.groupby("kind", observed=False)
        return pd.concat([groups.size().rename("files"), groups[["bytes_read", "bytes_written"]].sum()], axis=1)

    @cached_property
    def timeline(self) -> pd.DataFrame:
        """Bytes a second read and written, by the start of each step. Empty if the source cannot place them in time."""
        if self._transfers is None:
            return pd.DataFrame({"read": [], "write": []}, pd.Index([], float, name="start"))
        basis, edges = self._transfers.basis, self._transfers.edges
        read, write = rates(self._transfers)[0]
        timeline = pd.DataFrame({"read": read, "write": write}, pd.Index(edges[:-1], name="start"))
        timeline.attrs.update(basis=basis, step=float(edges[1]))
        return timeline

    @cached_property
    def _transfers(self) -> Transfers | None:
        tables = self._tables
        return best_transfers(tables.records, tables.calls, tables.heat, float(self._moved), self.seconds)

    @cached_property
    def _moved(self) -> int:
        return int(self._known("bytes_read")) + int(self._known("bytes_written"))

    @cached_property
    def _usage(self) -> _Usage:
        records = self._tables.records
        table = self._tables.processes.reindex(range(len(records.shifts)))
        members = table["members"].fillna(1).to_numpy(np.int64)
        places, known = pd.factorize(table["rank"])
        users, ranks, together = np.zeros((3, len(records.files)), np.int64)
        process_files, rank_files = np.zeros(len(table), np.int64), np.zeros(len(known), np.int64)
        for files, processes in records.pairs():
            np.add.at(users, files, 1)
            np.add.at(process_files, processes, 1)
            np.maximum.at(together, files, members[processes])
            files, of_ranks = distinct_pairs((files << 32 | places[processes])[places[processes] >= 0])
            np.add.at(ranks, files, 1)
            np.add.at(rank_files, of_ranks, 1)
        users, ranks = (np.where(together > 1, together, each) for each in (users, ranks))
        return _Usage(users, ranks, process_files, dict(zip(known, rank_files, strict=True)))

    def _known(self, name: str) -> Any:
        total = self._tables.records.total(name)
        return 0 if pd.isna(total) else total

    def _sizes(self, calls: str, bins: tuple[str, ...], labels: tuple[str, ...]) -> "pd.Series[int]":
        sums = [self._known(name) for name in bins]
        return pd.Series([*sums, max(self._known(calls) - sum(sums), 0)], [*labels, "unknown"], "Int64", calls)

    def _frame(self, rows: Rows, *names: str) -> pd.DataFrame:
        files, processes = rows.column("file"), rows.column("process")
        named = self._tables.files.loc[files, ["path", "kind"]].reset_index(drop=True)
        columns = {"file": files, "process": processes, "rank": self._tables.processes["rank"].loc[processes].array}
        columns |= {name: nullable(rows.column(name)) for name in names}
        columns["layer"] = categories(rows.column("layer"), LAYERS)
        return pd.concat([named, pd.DataFrame(columns, copy=False)], axis=1)


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def _matches(path: str, pattern: str) -> bool:
    if not pattern.startswith("/"):
        pattern = os.path.abspath(pattern) if pattern.startswith(("./", "../")) else "/" + pattern
        return f"{pattern.rstrip('/')}/" in f"{path}/" or fnmatch.fnmatchcase(path, "*" + pattern)
    return f"{path}/".startswith(f"{pattern.rstrip('/')}/") or fnmatch.fnmatchcase(path, pattern)
