"""Groups of like files that a real program writes and reads, and how long each takes."""

import json
import math
import random
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

KB, MB = 1000, 1000**2

Action = Callable[[Path], object]


class Group(NamedTuple):
    name: str
    files: int
    write: Action
    read: Action | None
    suffix: str = ".data"


def noise(*shape: int) -> Any:
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def between(rng: random.Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def shapes(name: str, count: int, ranks: int) -> Iterator[tuple[int, int]]:
    """Pieces and their size, drawn so that nobody chooses the cases. A rank moves up to 8 MB over the ranks' number."""
    rng = random.Random(f"{name} {ranks}")
    for _ in range(count):
        size = 8 * round(between(rng, 2 * KB, 8 * MB / ranks) / 8)
        yield round(between(rng, 1, max(min(24, 8 * MB / ranks / size), 1))), size


def time_groups(groups: Iterable[Group], verb: str, root: Path, comm: Any = None) -> None:
    """Rank 0 prints each group's seconds as JSON, on the last line. They last until the slowest rank is done."""
    seconds, barrier = {}, comm.Barrier if comm else lambda: None
    for group in groups:
        if not (action := group.write if verb == "write" else group.read):
            continue
        (root / group.name).mkdir(parents=True, exist_ok=True)
        (root / group.name).stat()
        time.sleep(0.03 * (verb == "read"))  # the last group's read-ahead ends
        barrier()
        started = time.perf_counter()
        for number in range(group.files):
            action(root / group.name / f"{number}{group.suffix}")
        barrier()
        seconds[group.name] = time.perf_counter() - started
    if not comm or comm.rank == 0:
        print(json.dumps(seconds))
