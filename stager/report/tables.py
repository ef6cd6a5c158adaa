"""Joins the parts of one run, on one clock and with one number for each file and process."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stager.profiles.darshan.gaps import TRUNCATED, log_warnings
from stager.profiles.table import Files, lie_under
from stager.report.layers import counted_layers, held_layers
from stager.report.parts import FIRST_MOMENTS, LAST_MOMENTS, MISSING, NO_RANK, Part, rows_in, stack
from stager.report.rows import Rows, nullable
from stager.report.spool import Spool
from stager.util.paths import is_code, is_installed

KINDS = ("read-only", "write-only", "read-after-write", "write-after-read", "read-write", "metadata-only")


@dataclass(frozen=True)
class Tables:
    start: float
    seconds: float
    truncated: bool
    from_darshan: bool
    doubtful: bool  # logs of the job may be missing, or their counters wrong
    warnings: list[str]
    files: pd.DataFrame  # path, kind and code, by the file's number
    processes: pd.DataFrame
    records: Rows
    calls: Rows
    heat: Rows
    layers: int  # a bit for each that the run has rows of, whether they count in totals or not
    functions: list[str]
    sources: set[str]  # their kinds


def tabulate(parts: list[Part], spool: Spool) -> Tables:
    parts = sorted(parts, key=lambda part: part.start)
    start, paths = parts[0].start, spool.catalog.paths
    counts = [rows_in(part.processes) for part in parts]
    in_spool = np.concatenate([part.first_process + np.arange(rows_in(part.processes)) for part in parts])
    numbers = np.full(spool.processes, -1)
    numbers[in_spool] = np.arange(len(in_spool))
    shifts = np.repeat([part.start - start + part.shift for part in parts], counts)
    records = Rows(spool.records, np.ones(len(paths), bool), numbers, shifts, np.zeros(0, np.uint8))
    layers = held_layers(records)
    records = replace(records, layers=counted_layers(records, layers))
    calls, heat = (replace(records, table=table) for table in (spool.calls, spool.heat))

    processes = _processes(parts)
    programs = {os.fsencode(command.partition(" ")[0]) for command in set(processes["command"])}
    named = pd.DataFrame(
        {
            "path": _text(list(map(os.fsdecode, paths))),
            "kind": _kinds(records, paths),
            "code": np.array([is_code(path) or is_installed(path) or path in programs for path in paths], bool),
        },
        copy=False,
    )
    gaps = _gaps(parts, paths, records)
    return Tables(
        start,
        max(part.start + part.seconds for part in parts) - start,
        any(part.truncated for part in parts),
        any(part.log for part in parts),
        bool(gaps),
        list(dict.fromkeys([*(warning for part in parts for warning in part.warnings), *gaps])),
        named,
        processes,
        records,
        calls,
        heat,
        layers,
        list(spool.functions),
        {part.kind for part in parts},
    )


def _text(values: Any) -> "pd.Series[Any]":
    return pd.Series(values, dtype=object)  # pandas's own strings refuse names that are not UTF-8


def categories(codes: NDArray[np.int64], names: tuple[str, ...]) -> "pd.Series[Any]":
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names)))


def _processes(parts: list[Part]) -> pd.DataFrame:
    tables = [part.processes for part in parts]
    return pd.DataFrame(
        {
            "rank": nullable(ranks := stack(tables, "rank", 0), ranks == NO_RANK),
            "members": stack(tables, "members", 1),
            "host": _text(stack(tables, "host", None)),
            "pid": nullable(stack(tables, "pid", MISSING)),
            "command": _text(stack(tables, "command", None)),
            "source": _text([part.source for part in parts for _ in range(rows_in(part.processes))]),
            "seconds": pd.array(stack(tables, "seconds", np.nan), "Float64"),
        }
    ).rename_axis("process")


def _kinds(records: Rows, paths: list[bytes]) -> "pd.Series[Any]":
    """A file is `changed` if it was renamed, linked, or written out of the profiler's sight."""
    sums = {name: records.sums(name, "file")[0] for name in ("reads", "writes", "mmaps", "write_mmaps", "changed")}
    read = sums["reads"] + sums["mmaps"] - sums["write_mmaps"] > 0
    written = sums["writes"] + sums["write_mmaps"] + sums["changed"] > 0
    written |= lie_under(paths, (paths[number] for number in np.flatnonzero(sums["changed"])))
    at = {name: records.extremes(name, np.fmin) for name in FIRST_MOMENTS[1:]}
    at |= {name: records.extremes(name, np.fmax) for name in LAST_MOMENTS}
    tests = [
        read & ~written,
        written & ~read,
        read & (at["last_write"] <= at["first_read"]),
        read & (at["last_read"] <= at["first_write"]),
        read,
    ]
    return categories(np.select(tests, list(range(len(tests))), len(tests)), KINDS)


def _gaps(parts: list[Part], paths: list[bytes], records: Rows) -> list[str]:
    logs = [part.log for part in parts if part.log]
    if not logs:
        return []
    read, writes = (records.sums(name, "file")[0] for name in ("bytes_read", "writes"))
    files = Files.of(paths, bytes_read=read, written=writes > 0)
    return [warning for warning in log_warnings(logs, files) if not warning.startswith(TRUNCATED)]
