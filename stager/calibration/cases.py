"""The ways of reading that are measured."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from stager.planning.features import PAGE

MOST_READS = 4096
NEAR_TIE = 1.1  # the slower tier takes at most this many times as long
_MOST_OPENS = 32
_LOOK_UP_SHARE = 0.1
_LARGEST_READ = 8 << 20
# fio's clock counts milliseconds, so a quick open is done several times over.
_SHORTEST_SECONDS = 0.016


class Case(NamedTuple):
    """Each reader opens files of this size, and reads each in `runs` sequences of consecutive reads."""

    size: int
    read_size: int
    reads: int  # per open
    runs: int
    order: str  # of the runs: "start" (each from the start of the file), "forward" or "random"
    readers: int
    opens: int = 1

    @property
    def run_bytes(self) -> int:
        return min(-(-self.reads // self.runs) * self.read_size, self.size)

    def extents(self) -> list[list[tuple[int, int]]]:
        """For each open, the offset and length of each read: the same for every reader, repeat and tier."""
        rng = random.Random(repr(self))
        return [list(self._one_open(rng)) for _ in range(self.opens)]

    def _one_open(self, rng: random.Random) -> Iterator[tuple[int, int]]:
        for run in range(self.runs):
            if self.order == "random":
                offset = rng.randint(0, self.size - self.run_bytes)
                offset -= offset % (PAGE if self.read_size % PAGE == 0 else 1)
            else:
                offset = run * (self.size // self.runs) if self.order == "forward" else 0
            for _ in range((self.reads + run) // self.runs):
                if offset < self.size:
                    yield offset, min(self.read_size, self.size - offset)
                offset += self.read_size

    def counters(self) -> dict[str, int]:
        """What Darshan would log of one reader."""
        opens = self.extents()
        gaps = [later - (offset + length) for reads in opens for (offset, length), (later, _) in pairwise(reads)]
        return {
            "size": self.size,
            "opens": self.opens,
            "reads": sum(map(len, opens)),
            "consecutive_reads": gaps.count(0),
            "sequential_reads": sum(gap >= 0 for gap in gaps) + sum(reads[0][0] > 0 for reads in opens),
            "bytes_read": sum(length for reads in opens for _, length in reads),
            "extent": max(offset + length for reads in opens for offset, length in reads),
        }

    def with_enough_opens(self, seconds_per_open: float) -> "Case":
        """Repeats the open until fio's clock can resolve the case."""
        opens = min(math.ceil(_SHORTEST_SECONDS / seconds_per_open), _MOST_OPENS, max(MOST_READS // self.reads, 1))
        return self._replace(opens=opens)


def draw_cases(
    sizes: Sequence[int], readers: int, guess: Callable[[Case], float], longest: float, seed: int
) -> Iterator[Case]:
    """Distinct cases, spread evenly over the logarithm of each quantity. `guess` gives seconds per open."""
    rng, seen, refused = random.Random(seed), set(), 0
    while refused < 1000:
        sparse = rng.random() < _LOOK_UP_SHARE
        case = _look_ups(rng, sizes, readers) if sparse else _draw(rng, rng.choice(sizes), readers)
        if case in seen or case.reads > MOST_READS or guess(case) > longest:
            refused += 1
            continue
        seen.add(case)
        refused = 0
        yield case.with_enough_opens(guess(case))


def log_uniform(rng: random.Random, low: float, high: float) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(max(high, low)))))


def _look_ups(rng: random.Random, sizes: Sequence[int], readers: int) -> Case:
    """Many small reads of a large file. Staging gains most there, and an even spread would seldom draw it."""
    size, reads = rng.choice(sizes[-3:]), log_uniform(rng, 16, 256)
    return Case(size, min(log_uniform(rng, 512, 16 << 10), size), reads, reads, "random", readers)


def _draw(rng: random.Random, size: int, readers: int) -> Case:
    between = partial(log_uniform, rng)
    read_size = between(512, min(2 * size, _LARGEST_READ))
    read_size = min(1 << round(math.log2(read_size)) if rng.random() < 0.6 else read_size, size)
    whole = -(-size // read_size)
    (kind,) = rng.choices(("whole", "head", "again", "random", "forward"), (7, 2, 1, 7, 3))
    if kind == "again":
        passes = rng.randint(2, 6)
        return Case(size, read_size, whole * passes, passes, "start", readers)
    if kind == "whole" or whole < 3:
        return Case(size, read_size, whole, 1, "start", readers)
    if kind == "head":
        return Case(size, read_size, between(1, whole / 2), 1, "start", readers)
    run = between(2, min(whole / 3, 32)) if whole >= 6 and rng.random() < 0.35 else 1
    runs = between(2, whole / run * 4) if kind == "random" else between(1, whole / run / 1.5)
    # A single forward run equals a "start" run, and a duplicate case could land in two cross-validation folds.
    return Case(size, read_size, runs * run, runs, kind if runs > 1 else "start", readers)
