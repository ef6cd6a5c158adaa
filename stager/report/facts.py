"""What several findings need to know about a run."""

from functools import cached_property

import pandas as pd

from stager.planning.classes import SMALL_FILE
from stager.report.frames import Run
from stager.report.parts import ALL_RANKS


def io_seconds(rows: pd.DataFrame) -> "pd.Series[float]":
    return rows[["read_seconds", "write_seconds", "metadata_seconds"]].sum(axis=1).astype(float)


class Facts:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.io_seconds = float(run.times.sum())
        self.hits = int(run.records["hits"].sum())

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """The files that staging could serve: read, never written, and not code."""
        files = self.run.files
        inputs = files[(files["kind"] == "read-only") & ~files["code"]]
        return inputs.assign(length=inputs["size"].fillna(inputs["extent"]), seconds=io_seconds(inputs))

    @cached_property
    def input_records(self) -> pd.DataFrame:
        return self.run.records[self.run.records["file"].isin(self.inputs.index)]

    @cached_property
    def small_inputs(self) -> pd.DataFrame:
        return self.inputs[self.inputs["length"] < SMALL_FILE]

    @cached_property
    def unseen(self) -> pd.DataFrame:
        """Files that were, or may have been, read through a mapping, whose bytes and time no source holds."""
        files = self.run.files[~self.run.files["code"]]
        unread = (files["kind"] == "metadata-only") & (files["opens"] > 0) & files["mmaps"].isna()
        # What the job wrote is never staged, such as the shared memory in which PyTorch's workers pass on batches.
        mapped = (files["mmaps"] > 0) & (files["kind"] == "read-only")
        return files[(unread | mapped).fillna(False)]

    @cached_property
    def waiting(self) -> float:
        """The seconds for which the busiest rank, or else the busiest program, was inside calls on inputs.

        A program's workers count together, since they may have run one after another.
        """
        records = self.input_records
        ranks = records["rank"].fillna(0)
        members = records["process"].map(self.run.processes["members"])
        each = (io_seconds(records) / members).groupby(ranks).sum()
        own = each[each.index != ALL_RANKS]
        together = max(
            float(each.get(ALL_RANKS, 0.0)), float(records["slowest_seconds"].fillna(0).to_numpy().max(initial=0))
        )
        return together + float(own.to_numpy().max(initial=0))

    @cached_property
    def ranks(self) -> int:
        """The number of ranks, including those that used no file."""
        ranks = self.run._tables.processes["rank"].dropna()
        return int(ranks[ranks != ALL_RANKS].nunique())
