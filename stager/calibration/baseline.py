"""A job's own mix of files and reads, replayed on each tier."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from stager.calibration.bench import Bench
from stager.calibration.cases import MOST_READS, Case
from stager.calibration.pool import files_for, space_of
from stager.planning.features import features, runs_per_open
from stager.planning.model import TIERS
from stager.profiles.table import Files, Profile
from stager.util.errors import StagerError

_MOST_GROUPS = 48
_COPIES = 4


class Group(NamedTuple):
    """Similar files: their mean way of being read, and their opens in all."""

    case: Case
    opens: int


def data_files(profile: Profile) -> Files:
    files = profile.files
    files = files.take((files.bytes_read > 0) & ~files.written & ~files.code)
    if not len(files):
        raise StagerError("the profile shows no data being read, so there is nothing to replay")
    return files


def baseline(bench: Bench, profile: Profile) -> dict[str, Any]:
    """What the job needs, and what each tier gives it."""
    files, pace = data_files(profile), profile.pace
    readers = min(round(pace.readers), bench.limits.readers)
    groups = _groups(files, readers)
    largest = max(group.case.size for group in groups)
    while True:
        wanted = files_for({min(group.case.size, largest) for group in groups}, readers, _COPIES)
        if space_of(wanted) <= bench.limits.space or largest <= 1:
            break
        largest //= 2
    bench.lay_out(wanted)
    if not (sizes := bench.pool.sizes(readers)):
        raise bench.too_slow()

    longest = min(bench.seconds_left / (8 * bench.limits.repeats * len(groups)), 1)
    cases = [_shrunk(group.case, sizes, bench, longest) for group in groups]
    bench.show("replaying the job's mix")
    try:
        # The longer the better: a short job would be timed mostly while its readers start.
        times = bench.run(
            [case._replace(opens=case.opens * 3 if bench.guess(case) * 3 < longest else 1) for case in cases], 0
        )
    except TimeoutError:
        raise bench.too_slow() from None

    opens = sum(group.opens for group in groups)
    amounts = {"opens": opens, "bytes": int(files.bytes_read.sum())}
    scale = [
        group.opens * (group.case.reads * group.case.read_size) / (case.reads * case.read_size)
        for group, case in zip(groups, cases, strict=True)
    ]
    seconds = {
        tier: float(np.median(times[tier], axis=1) @ scale + bench.probes[tier].metadata_seconds(len(files), opens))
        / readers
        for tier in TIERS
    }
    job = {"files": len(files), "median_size": int(np.median(files.size)), "readers": readers, **amounts}
    other_work = max(pace.seconds - pace.waiting, 0) if pace.seconds and not profile.partial else None
    return {
        "job": job | {"other_seconds": other_work},
        **{
            tier: {"seconds": taken, **{f"{name}_per_second": amount / taken for name, amount in amounts.items()}}
            for tier, taken in seconds.items()
        },
    }


def _groups(files: Files, readers: int) -> list[Group]:
    """Files whose sizes, reads and jumps are alike, in bins as narrow as there is time for."""
    known = features(files, readers)
    quantities = np.column_stack([known["size"], known["reads_per_open"], runs_per_open(known)])
    for octaves in (0.5, 1, 2, 4, 8, 64):
        bins, place = np.unique(np.log2(quantities) // octaves, axis=0, return_inverse=True)
        if len(bins) <= _MOST_GROUPS:
            break
    members = defaultdict(list)
    for row, number in enumerate(place.ravel().tolist()):
        members[number].append(row)
    groups = []
    for rows in members.values():
        opens = np.maximum(files.opens[rows], 1)
        size, reads, runs = (round(mean) for mean in np.average(quantities[rows], axis=0, weights=opens))
        read_size = min(math.ceil(files.bytes_read[rows].sum() / opens.sum() / reads), size)
        order = "start" if runs == 1 else "forward" if known["forward"][rows].mean() > 0.9 else "random"
        case = Case(size, read_size, reads, runs, order, readers)
        groups.append(Group(case, int(opens.sum())))
    return groups


def _shrunk(case: Case, sizes: list[int], bench: Bench, longest: float) -> Case:
    """The case, cut down to fit the space and the time. The caller scales its time up again."""
    size = min(sizes, key=lambda size: abs(size - case.size))
    read_size = min(case.read_size, size)
    share = min(size / case.size, 1, MOST_READS / case.reads, longest / bench.guess(case))
    reads, runs = (max(round(number * share), 1) for number in (case.reads, case.runs))
    part = case._replace(size=size, read_size=read_size, reads=reads, runs=runs)
    return part.with_enough_opens(bench.guess(part))
