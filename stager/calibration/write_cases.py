"""The ways of writing that are measured."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from stager.calibration.cases import log_uniform
from stager.calibration.writer import LARGEST_WRITE
from stager.planning.write_features import SMALL_WRITE

_MOST_WRITES = 512
_MOST_FILES = 4
_SHORTEST_SECONDS = 0.02
_HEADER = 200

Extents = list[tuple[int, int]]


class WriteCase(NamedTuple):
    """Each writer opens each of its files `opens` times, and adds the same writes every time."""

    write_size: int
    writes: int  # per open
    headers: int = 0  # small writes among them, per open
    sync_every: int = 0  # writes; 0 for never
    order: str = "consecutive"  # or "random"; in a shared file also "strided"
    writers: int = 1
    shared: str = "nothing"  # what the writers have in common: or "folder", or "file"
    opens: int = 1
    files: int = 1

    @property
    def sharers(self) -> int:
        return self.writers if self.shared == "file" else 1

    @property
    def syncs(self) -> int:
        return -(-(self.writes + self.headers) // self.sync_every) if self.sync_every else 0

    @property
    def bytes_per_open(self) -> int:
        return self.writes * self.write_size + self.headers * _HEADER

    def folder(self, writer: int) -> str:
        return str(writer if self.shared == "nothing" else 0)

    def names(self, writer: int) -> list[str]:
        owner = 0 if self.shared == "file" else writer
        return [f"{self.folder(writer)}/{owner}-{number}" for number in range(self.files)]

    def extents(self, writer: int) -> list[Extents]:
        """For each open of one file, the offset and length of each write: the same for every repeat and tier."""
        rng, place = random.Random(repr(self)), writer % self.sharers
        lengths = [self.write_size] * self.writes + [_HEADER] * self.headers
        rng.shuffle(lengths)
        ends = zip(accumulate(lengths), lengths, strict=True)
        if self.order == "strided":
            writes = [((end - length) * self.sharers + place * length, length) for end, length in ends]
        else:
            writes = [(place * self.bytes_per_open + end - length, length) for end, length in ends]
        if self.order == "random":
            rng.shuffle(writes)
        step = self.bytes_per_open * self.sharers
        return [[(turn * step + offset, length) for offset, length in writes] for turn in range(self.opens)]

    def counters(self) -> dict[str, int]:
        """What Darshan would log of one file, and who writes beside it."""
        writes, opens = self.extents(0)[0], self.opens * self.sharers
        consecutive = sum(offset + length == later for (offset, length), (later, _) in pairwise(writes))
        return {
            "opens": opens,
            "writes": opens * len(writes),
            "small_writes": opens * sum(length <= SMALL_WRITE for _, length in writes),
            "consecutive_writes": opens * consecutive,
            "syncs": opens * self.syncs,
            "bytes_written": opens * self.bytes_per_open,
            "writers": self.writers,
            "sharers": self.sharers,
            "neighbours": self.writers if self.shared == "folder" else 1,
        }


def draw_write_cases(
    writers: int, guess: Callable[[WriteCase], float], longest: float, space: int, seed: int
) -> Iterator[WriteCase]:
    """Distinct cases, spread evenly over the logarithm of each quantity. `guess` gives a case's seconds."""
    rng, seen, refused = random.Random(seed), set(), 0
    while refused < 1000:
        case = _draw(rng, writers)
        fitting = space // (case.bytes_per_open * case.opens * writers)
        if case in seen or not fitting or guess(case) > longest:
            refused += 1
            continue
        seen.add(case)
        refused = 0
        yield case._replace(files=max(min(int(_SHORTEST_SECONDS / guess(case)), _MOST_FILES, fitting), 1))


def _draw(rng: random.Random, writers: int) -> WriteCase:
    between = partial(log_uniform, rng)
    size = between(128, LARGEST_WRITE) if rng.random() < 0.5 else between(16 << 10, LARGEST_WRITE)
    size = 1 << size.bit_length() - 1 if rng.random() < 0.4 else size
    writes = between(0.6, min(_MOST_WRITES, 8 * LARGEST_WRITE / size))
    shared = rng.choice(("nothing", "folder", "file")) if writers > 1 else "nothing"
    orders = ["consecutive", "consecutive", "random", *["strided"] * (shared == "file")]
    return WriteCase(
        size,
        writes,
        headers=between(1, 16) if rng.random() < 0.3 else 0,
        sync_every=rng.choices((0, _MOST_WRITES * 2, 1), (6, 3, writes > 1))[0],
        order=rng.choice(orders) if writes > 2 else "consecutive",
        writers=writers,
        shared=shared,
        opens=between(2, 6) if rng.random() < 0.15 else 1,
    )
