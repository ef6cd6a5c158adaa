"""Joins the parts of one run into pandas frames, on one clock and with one number for each file and process."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stager.profiles.darshan.gaps import TRUNCATED, log_warnings
from stager.profiles.table import Files, lie_under
from stager.report.parts import (
    COUNTS,
    DURATIONS,
    FIRST_MOMENTS,
    LAST_MOMENTS,
    MISSING,
    NO_RANK,
    OPERATIONS,
    READ_BINS,
    SIZES,
    Columns,
    Part,
    rows_in,
    stack,
)
from stager.util.paths import is_code, is_installed

KINDS = ("read-only", "write-only", "read-after-write", "write-after-read", "read-write", "metadata-only")
_MOMENTS = (*FIRST_MOMENTS, *LAST_MOMENTS)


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
    records: pd.DataFrame
    calls: pd.DataFrame
    heat: pd.DataFrame


def tabulate(parts: list[Part]) -> Tables:
    parts = sorted(parts, key=lambda part: part.start)
    start = parts[0].start
    numbers: dict[bytes, int] = {}
    tables: tuple[list[Columns], ...] = ([], [], [])
    first_process = 0
    for part in parts:
        files = np.fromiter((numbers.setdefault(path, len(numbers)) for path in part.paths), np.int64)
        for joined, table in zip(tables, (part.records, part.calls, part.heat), strict=True):
            if rows_in(table):
                moved = {name: table[name] + (part.start - start) for name in (*_MOMENTS, "start") if name in table}
                moved |= {"file": files[table["file"]], "process": table["process"] + first_process}
                joined.append(table | moved)
        first_process += rows_in(part.processes)

    processes = _processes(parts)
    records = _frame(tables[0], (*SIZES, *COUNTS, *READ_BINS, "slowest_rank"), (*DURATIONS, *_MOMENTS))
    records["slowest_seconds"] = pd.array(stack(tables[0], "slowest_seconds", np.nan), "Float64")
    records["slowest_seconds"] = records["slowest_seconds"].where(records["slowest_rank"].notna())
    calls, heat = (_frame(each, ("offset", "bytes"), ("start", "seconds")) for each in tables[1:])
    for frame, each in ((calls, tables[1]), (heat, tables[2])):
        frame.insert(2, "operation", _categories(stack(each, "operation", 0), OPERATIONS))
    for frame in (records, calls, heat):
        frame.insert(2, "rank", processes["rank"].array.take(frame["process"].to_numpy()))

    paths = list(numbers)
    programs = {os.fsencode(command.partition(" ")[0]) for command in set(processes["command"])}
    named = pd.DataFrame(
        {
            "path": _text(list(map(os.fsdecode, paths))),
            "kind": _kinds(records, paths, stack(tables[0], "changed", 0) > 0),
            "code": np.array([is_code(path) or is_installed(path) or path in programs for path in paths], bool),
        }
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
        calls.sort_values("start", kind="stable", ignore_index=True),
        heat,
    )


def _text(values: Any) -> "pd.Series[Any]":
    return pd.Series(values, dtype=object)  # pandas's own strings refuse names that are not UTF-8


def _categories(codes: NDArray[np.int64], names: tuple[str, ...]) -> "pd.Series[Any]":
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names)))


def _integers(values: NDArray[np.int64], missing: int = MISSING) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(values, values == missing)


def _frame(tables: list[Columns], integers: tuple[str, ...], floats: tuple[str, ...]) -> pd.DataFrame:
    columns: dict[str, Any] = {name: stack(tables, name, 0) for name in ("file", "process")}
    columns |= {name: _integers(stack(tables, name, MISSING)) for name in integers}
    columns |= {name: pd.array(stack(tables, name, np.nan), "Float64") for name in floats}
    return pd.DataFrame(columns, copy=False)


def _processes(parts: list[Part]) -> pd.DataFrame:
    tables = [part.processes for part in parts]
    return pd.DataFrame(
        {
            "rank": _integers(stack(tables, "rank", 0), NO_RANK),
            "members": stack(tables, "members", 1),
            "host": _text(stack(tables, "host", None)),
            "pid": _integers(stack(tables, "pid", MISSING)),
            "command": _text(stack(tables, "command", None)),
            "source": _text([part.source for part in parts for _ in range(rows_in(part.processes))]),
            "seconds": pd.array(stack(tables, "seconds", np.nan), "Float64"),
        }
    ).rename_axis("process")


def _kinds(records: pd.DataFrame, paths: list[bytes], changed: NDArray[np.bool_]) -> "pd.Series[Any]":
    """`changed` marks the records of files that were renamed, linked, or written out of the profiler's sight."""
    groups, files = records.groupby("file"), len(paths)
    sums = groups[["reads", "writes", "mmaps", "write_mmaps"]].sum().reindex(range(files), fill_value=0)
    read = (sums["reads"] + sums["mmaps"] - sums["write_mmaps"]).to_numpy(np.int64) > 0
    written = (sums["writes"] + sums["write_mmaps"]).to_numpy(np.int64) > 0
    written[numbers := records["file"].to_numpy()[changed]] = True
    written |= lie_under(paths, (paths[number] for number in numbers))
    ends = pd.concat([groups[list(FIRST_MOMENTS)].min(), groups[list(LAST_MOMENTS)].max()], axis=1)
    at = {name: ends[name].reindex(range(files)).to_numpy(float, na_value=np.nan) for name in _MOMENTS}
    tests = [
        read & ~written,
        written & ~read,
        read & (at["last_write"] <= at["first_read"]),
        read & (at["last_read"] <= at["first_write"]),
        read,
    ]
    return _categories(np.select(tests, list(range(len(tests))), len(tests)), KINDS)


def _gaps(parts: list[Part], paths: list[bytes], records: pd.DataFrame) -> list[str]:
    logs = [part.log for part in parts if part.log]
    if not logs:
        return []
    files = Files.of(
        np.array(paths, object)[records["file"].to_numpy()],
        bytes_read=records["bytes_read"].to_numpy(np.int64, na_value=0),
        written=records["writes"].to_numpy(np.int64, na_value=0) > 0,
    )
    return [warning for warning in log_warnings(logs, files) if not warning.startswith(TRUNCATED)]
