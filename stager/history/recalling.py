"""From a job's history to the profile that its next run is planned from."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from stager.history import KEPT_RUNS, Run
from stager.profiles.extend import extend, may_extend
from stager.profiles.pace import Pace
from stager.profiles.stored import DamagedTable, Table, read_table
from stager.profiles.table import Files, Profile, Totals
from stager.settings.remap import Remap
from stager.settings.request import Request
from stager.util.units import count

_MANY_ROWS = 4_000_000


def recall(runs: Sequence[Run], request: Request, message: Callable[[str], object]) -> Profile | None:
    """Merge the runs. Each file's row is from the newest run that saw it; files of older runs are ordered last."""
    known: set[bytes] = set()
    tables: list[Table] = []
    damaged: list[str] = []
    latest = 0.0
    for run in runs:
        if table := _read_run(run, known, damaged):
            table.files.first_read += latest
            latest = float(table.files.first_read.max(initial=latest))
            tables.append(table)
            if run is not runs[-1]:
                known.update(table.files.path, table.gone)
    if damaged:
        message(f"warning: {damaged[0]} was damaged, so that part of the history is forgotten")
    if not tables:
        return None

    files = Files.concatenate([table.files for table in tables])
    if request.remap:
        files = replace(files, path=np.array(Remap(request.remap).apply(files.path), dtype=object)).merge_equal_paths()
    profile = Profile(files, Totals.of(files), pace=Pace(max(table.readers for table in tables)))
    inputs = int(((files.reads > 0) & ~files.written & ~files.program).sum())
    if not all(table.complete for table in tables) or (_may_be_trials(runs, inputs) and may_extend(files)):
        profile = replace(extend(profile), warnings=[])
    more = len(profile.files) - len(files)
    seen = count(inputs, "file") + (f", and {more:,} more like them" if more else "")
    message(f"planned from {count(len(tables), 'earlier run')} of '{request.name}' ({seen})")
    return profile


def _read_run(run: Run, known: set[bytes], damaged: list[str]) -> Table | None:
    tables: list[Table] = []
    seen: set[bytes] = set()
    for part in run.parts:
        try:
            with open(part.path, "rb") as file:
                tables.append(read_table(file, without=known))
        except FileNotFoundError:  # trimmed by a job that has just ended
            continue
        except DamagedTable:
            damaged.append(part.path)
            with contextlib.suppress(OSError):
                os.unlink(part.path)
            continue
        # Nodes that shuffle one large data set all see the same files, so stop once a part adds few new ones.
        if sum(each.files for each in run.parts) > _MANY_ROWS and len(run.parts) > 1:
            before = len(seen)
            seen.update(tables[-1].files.path)
            if len(seen) - before < part.files // 1000:
                break
    if not tables:
        return None
    files = Files.concatenate([table.files for table in tables])
    gone = [path for table in tables for path in table.gone]
    complete, readers = all(table.complete for table in tables), sum(table.readers for table in tables)
    return Table(files.merge_equal_paths() if len(tables) > 1 else files, gone, complete, readers)


def _may_be_trials(runs: Sequence[Run], files: int) -> bool:
    """Whether the runs may be short trials. Array tasks, and runs that repeat one subset, read it on purpose."""
    if all(run.array_task is not None for run in runs):
        return False
    alike = [run for run in runs if not run.brief and sum(part.files for part in run.parts) >= 0.95 * files]
    return len(alike) < KEPT_RUNS
