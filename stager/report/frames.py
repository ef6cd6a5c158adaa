"""A run's I/O as pandas frames. docs/reports.md describes their columns."""

import fnmatch
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stager.recording.rows import SIZE_BIN_TOPS
from stager.report.parts import COUNTS, DURATIONS, FIRST_MOMENTS, LAST_MOMENTS, READ_BINS, SIZE_LABELS, SIZES
from stager.report.sources import read_sources
from stager.report.tables import KINDS, Tables, tabulate
from stager.report.timeline import Transfers, best_transfers, spread
from stager.util.errors import UsageError

Name = str | bytes | os.PathLike[str]
_SUMMED = [*COUNTS, *DURATIONS]


def load_profile(source: Name | Iterable[Name]) -> "Run":
    """Read a Darshan log, a recording, a folder of either, or a list of these that make up one run."""
    found = read_sources([os.fsdecode(each) for each in _several(source)])
    return Run(tabulate([part for parts in found.values() for part in parts]))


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

        def kept(rows: pd.DataFrame) -> pd.DataFrame:
            return rows[rows["process"].isin(processes.index) & rows["file"].isin(files.index)]

        heat = kept(tables.heat) if file is None and kind is None else tables.heat[:0]  # it knows no files
        records, calls = kept(tables.records), kept(tables.calls)
        return Run(replace(tables, files=files, processes=processes, records=records, calls=calls, heat=heat))

    @cached_property
    def records(self) -> pd.DataFrame:
        """A row for each file and process; in a Darshan log, one for POSIX and one for stdio."""
        return self._with_paths(self._tables.records)

    @cached_property
    def calls(self) -> pd.DataFrame:
        """Single calls in order of time, from DXT or a recording that has them. Otherwise empty."""
        return self._with_paths(self._tables.calls)

    @cached_property
    def files(self) -> pd.DataFrame:
        records = self._tables.records
        groups = records.groupby("file")
        users = records[["file", "process", "rank"]].drop_duplicates(["file", "process"])
        members = users["process"].map(self._tables.processes["members"]).groupby(users["file"]).max()
        ranks = users.groupby("file")["rank"].nunique().where(members == 1, members)
        columns = [
            groups[list(SIZES)].max(),
            pd.DataFrame({"ranks": ranks.astype("Int64").where(ranks > 0)}),
            pd.DataFrame({"processes": members.where(members > 1, users.groupby("file").size())}),
            _sums(records, "file"),
            groups[list(FIRST_MOMENTS)].min(),
            groups[list(LAST_MOMENTS)].max(),
        ]
        return pd.concat([self._tables.files.loc[members.index], *columns], axis=1).rename_axis("file")

    @cached_property
    def processes(self) -> pd.DataFrame:
        """Those that used a file."""
        return self._tables.processes.join(self._per("process"), how="inner").rename_axis("process")

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """Rank -1 holds the files that all ranks used, which Darshan does not tell apart."""
        return self._per("rank")

    @cached_property
    def shared_files(self) -> pd.DataFrame:
        """Used by more than one rank or process."""
        return self.files[self.files["processes"] > 1]

    @cached_property
    def totals(self) -> "pd.Series[Any]":
        """Sums over the records that can tell."""
        records = self._tables.records
        sums = {name: records[name].sum(min_count=min(len(records), 1)) for name in _SUMMED}
        return pd.Series({"files": records["file"].nunique(), **sums}, dtype=object)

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
        """Files by true size, which Darshan lacks, and those that were read by how far they were read."""
        counts = {}
        for name, sizes in (("by_size", self.files["size"]), ("by_extent", self.files["extent"].replace(0, pd.NA))):
            bins = np.searchsorted(SIZE_BIN_TOPS, sizes.dropna().to_numpy(np.int64))
            counts[name] = pd.Series(np.bincount(bins, minlength=len(SIZE_LABELS)), list(SIZE_LABELS), "Int64")
        if len(self.files) and self.files["size"].isna().all():
            counts["by_size"][:] = pd.NA
        return pd.DataFrame(counts)

    @cached_property
    def read_sizes(self) -> "pd.Series[int]":
        """Reads by the bytes that they returned."""
        sums = [self._tables.records[name].sum() for name in ("empty_reads", *READ_BINS)]
        unknown = max(self._tables.records["reads"].sum() - sum(sums), 0)
        return pd.Series([*sums, unknown], ["empty", *SIZE_LABELS, "unknown"], "Int64", "reads")

    @cached_property
    def access_patterns(self) -> pd.DataFrame:
        """Calls that began where the last one ended (consecutive), further on (sequential), or before (random)."""
        records, counts = self._tables.records, {}
        for verb in ("reads", "writes"):
            consecutive, forward = (records[f"{name}_{verb}"].sum() for name in ("consecutive", "sequential"))
            unknown = records[verb][records[f"sequential_{verb}"].isna()].sum()
            counts[verb] = [consecutive, forward - consecutive, records[verb].sum() - forward - unknown, unknown]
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
        rows, basis, edges = self._transfers
        rates = {name: spread(rows[rows["operation"] == name], edges) / edges[1] for name in ("read", "write")}
        timeline = pd.DataFrame(rates, pd.Index(edges[:-1], name="start"))
        timeline.attrs.update(basis=basis, step=float(edges[1]))
        return timeline

    @cached_property
    def _transfers(self) -> Transfers | None:
        return best_transfers(self._tables.records, self._tables.calls, self._tables.heat, self.seconds)

    def _per(self, key: str) -> pd.DataFrame:
        records = self._tables.records
        return pd.concat([records.groupby(key)["file"].nunique().rename("files"), _sums(records, key)], axis=1)

    def _with_paths(self, rows: pd.DataFrame) -> pd.DataFrame:
        named = self._tables.files.loc[rows["file"], ["path", "kind"]].set_axis(rows.index)
        return pd.concat([named, rows], axis=1)


def _sums(records: pd.DataFrame, key: str) -> pd.DataFrame:
    """A sum is missing if any part of it is."""
    groups = records.groupby(key)[_SUMMED]
    return groups.sum().where(groups.count().eq(groups.size(), axis=0))


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def _matches(path: str, pattern: str) -> bool:
    if not pattern.startswith("/"):
        pattern = os.path.abspath(pattern) if pattern.startswith(("./", "../")) else "/" + pattern
        return f"{pattern.rstrip('/')}/" in f"{path}/" or fnmatch.fnmatchcase(path, "*" + pattern)
    return f"{path}/".startswith(f"{pattern.rstrip('/')}/") or fnmatch.fnmatchcase(path, pattern)
