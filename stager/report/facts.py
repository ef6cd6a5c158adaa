"""What several findings need to know about a run."""

from functools import cached_property

import numpy as np
import pandas as pd

from stager.planning.classes import SMALL_FILE
from stager.report.frames import Run
from stager.report.parts import ALL_RANKS
from stager.report.rows import Rows

_IN_IO = ("read_seconds", "write_seconds", "metadata_seconds")
_OF_INPUTS = [
    "size",
    "extent",
    "ranks",
    "opens",
    "hits",
    "reads",
    "consecutive_reads",
    "bytes_read",
    "metadata_seconds",
]


def io_seconds(rows: pd.DataFrame) -> "pd.Series[float]":
    return pd.Series(np.sum([rows[name].to_numpy(float, na_value=0) for name in _IN_IO], axis=0), rows.index)


class Facts:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.io_seconds = float(run.times.sum())
        self.hits = int(run._known("hits"))

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """The files that staging could serve: read, never written, and not code."""
        files = self.run.files
        inputs = files.loc[(files["kind"] == "read-only") & ~files["code"], _OF_INPUTS]
        return inputs.assign(length=inputs["size"].fillna(inputs["extent"]), seconds=io_seconds(files)[inputs.index])

    @cached_property
    def input_processes(self) -> pd.DataFrame:
        return self.by_process(self.run._tables.records.only(self.inputs.index))

    def by_process(self, records: Rows) -> pd.DataFrame:
        """Each process's reads and seconds in I/O, as far as these records tell."""
        processes = self.run.processes
        reads = records.sums("reads", "process")[0]
        seconds = np.sum([records.sums(name, "process")[0] for name in _IN_IO], axis=0)
        return processes[["rank", "members"]].assign(reads=reads[processes.index], seconds=seconds[processes.index])

    @cached_property
    def small_inputs(self) -> pd.DataFrame:
        return self.inputs[self.inputs["length"] < SMALL_FILE]

    @cached_property
    def unseen(self) -> pd.DataFrame:
        """Files that were, or may have been, read through a mapping, whose bytes and time no source holds."""
        files = self.run.files
        unread = (files["kind"] == "metadata-only") & (files["opens"] > 0) & files["mmaps"].isna()
        # What the job wrote is never staged, such as the shared memory in which PyTorch's workers pass on batches.
        mapped = (files["mmaps"] > 0) & (files["kind"] == "read-only")
        found = files.loc[(unread | mapped).fillna(False) & ~files["code"], ["path", "mmaps", "size"]]
        # Each rank of Open MPI makes an empty file beside every file that it opens, to see whether locks work.
        return found[np.array([".locktest." not in path for path in found["path"]], bool)]

    @cached_property
    def waiting(self) -> float:
        """The seconds for which the busiest rank, or else the busiest program, was inside calls on inputs.

        A program's workers count together, since they may have run one after another.
        """
        processes = self.input_processes
        each = (processes["seconds"] / processes["members"]).groupby(processes["rank"].fillna(0)).sum()
        own = each[each.index != ALL_RANKS]
        batches = self.run._tables.records.only(self.inputs.index).batches("slowest_seconds")
        slowest = max((np.nanmax(rows["slowest_seconds"], initial=0) for rows in batches), default=0)
        together = max(float(each.get(ALL_RANKS, 0.0)), float(slowest))
        return together + float(own.to_numpy().max(initial=0))

    @cached_property
    def sized(self) -> bool:
        """Whether the files' true sizes are known, and not only how far each was used."""
        files = self.run.files
        return self.run._tables.sources == {"recording"} or bool(files["size"][files["opens"] > 0].notna().all())

    @cached_property
    def users(self) -> pd.DataFrame:
        """Sums for each rank, or for each process if there is only one. Darshan's sums over all ranks are left out."""
        table = self.run.by("rank" if self.ranks > 1 else "process")
        return table[table.index.notna() & ~table.index.isin([ALL_RANKS])]

    @cached_property
    def ranks(self) -> int:
        """The number of ranks, including those that used no file."""
        ranks = self.run._tables.processes["rank"].dropna()
        return int(ranks[ranks != ALL_RANKS].nunique())
