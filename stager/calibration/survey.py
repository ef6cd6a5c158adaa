"""Measuring as many cases as the time allows, and the copier."""

import itertools
import os
import time
from collections.abc import Iterator
from typing import Any

from stager.calibration.bench import Bench
from stager.calibration.cases import Case, draw_cases
from stager.calibration.copying import time_copy, wait_until_settled
from stager.calibration.pool import MARKER_SIZE, File, files_for, space_of
from stager.calibration.writing import measure_writes
from stager.util.mounts import mount_of

_FEWEST_CASES = 20
_MOST_CASES = 1500
_MOST_IN_A_BATCH = 187
_SIZE_STEP = 1.6
_COPIED_AS_SMALL = 128 << 10
_COPYING_SHARE = 0.12
_WRITES_SHARE = 0.25


def survey(bench: Bench) -> dict[str, Any]:
    """The `measurements` of a model file."""
    write_cases = measure_writes(bench, _WRITES_SHARE * bench.limits.seconds)  # first, while all the space is free
    levels = sorted({min(4**power, bench.limits.readers) for power in range(6)})
    bench.lay_out(_files(levels, bench.limits.space * 3 // 4))  # the rest is for the copier's copies
    tiers = {
        tier: {"folder": os.path.dirname(folder), "mount": mount_of(folder)._asdict(), **bench.probes[tier]._asdict()}
        for tier, folder in bench.folders.items()
    }
    copies = list(_copies(bench))
    cases = list(_cases(bench, levels))
    if len(cases) < _FEWEST_CASES:
        raise bench.too_slow()
    return {"tiers": tiers, "copies": copies, "cases": cases, "write_cases": write_cases}


def _files(levels: list[int], space: int) -> set[File]:
    """Sizes from 1 KiB up, as far as the space allows. With more readers, the largest file is smaller."""
    ladder = [round(1024 * _SIZE_STEP**step) for step in range(30)]
    for largest in reversed(ladder):
        copies = min(max(space >> 25, 1), 8)
        files: set[File] = set()
        for readers in levels:
            files |= files_for((size for size in ladder if size * readers <= largest), readers, copies)
        if space_of(files) <= space:
            break
    return files


def _copies(bench: Bench) -> Iterator[dict[str, float]]:
    """Many small files, and a few large ones."""
    bench.show("timing the copier")
    wait_until_settled(bench.folders["shared"], bench.pool.files)
    limits, small = bench.limits, [file for file in bench.pool.files if file.size <= _COPIED_AS_SMALL]
    limit = _COPYING_SHARE * limits.seconds / (2 * limits.repeats)
    speed = min(probe.bytes_per_second for probe in bench.probes.values())
    capacity = min(limits.space / 4, speed * limit)
    by_size = sorted(bench.pool.files, key=lambda file: -file.size)
    groups = [
        _within(small, limits.space / 4),
        _within([file for file in by_size if file.size <= capacity / 4], capacity),
    ]
    deadline = time.monotonic() + _COPYING_SHARE * limits.seconds
    for turn, files in enumerate(groups * limits.repeats):
        # The copier's threads have the lowest priority, and on a busy node they overrun any limit.
        if files and (turn < len(groups) or time.monotonic() < deadline):
            yield time_copy(bench.folders["shared"], bench.folders["local"], files, limits.readers, limit)


def _within(files: list[File], capacity: float) -> list[File]:
    totals = itertools.accumulate(space_of([file]) for file in files)
    return [file for file, total in zip(files, totals, strict=True) if total <= capacity]


def _cases(bench: Bench, levels: list[int]) -> Iterator[dict[str, Any]]:
    limits = bench.limits
    sources = {
        readers: draw_cases(sizes, readers, bench.guess, longest=max(limits.seconds / 600, 0.1), seed=readers)
        for readers in levels
        if MARKER_SIZE in (sizes := bench.pool.sizes(readers))
    }
    rotation = [1, *sources]  # one reader is the commonest job, and the cheapest case
    runs, done = 2 * limits.repeats, 0
    cleanup_seconds = 0.03 * limits.seconds
    # Each batch gets an equal share of the time. What the last one took corrects the guesses for the next.
    share = (bench.seconds_left - cleanup_seconds) / (len(rotation) * max(round(limits.seconds / 40), 1))
    slowness = dict.fromkeys(sources, 1.5)
    for seed, readers in enumerate(itertools.cycle(rotation)):
        allowed = min(share, 0.8 * (bench.seconds_left - cleanup_seconds)) / runs
        batch = _take(sources[readers], bench, allowed / slowness[readers])
        if done >= _MOST_CASES or allowed < min(0.4, share / runs / 2) or not batch:
            return
        bench.show(f"fio, {readers} at once; {done} cases so far")
        started = time.monotonic()
        try:
            times = bench.run(batch, seed)
        except TimeoutError:
            return
        slowness[readers] = (time.monotonic() - started) / runs / sum(bench.guess(case) * case.opens for case in batch)
        done += len(batch)
        for case, shared, local in zip(batch, times["shared"], times["local"], strict=True):
            yield {**case.counters(), "readers": readers, "order": case.order, "shared": shared, "local": local}


def _take(source: Iterator[Case], bench: Bench, seconds: float) -> list[Case]:
    batch: list[Case] = []
    while seconds > 0 and len(batch) < _MOST_IN_A_BATCH and (case := next(source, None)):
        batch.append(case)
        seconds -= bench.guess(case) * case.opens
    return batch
