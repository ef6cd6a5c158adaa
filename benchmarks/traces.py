"""The HTML report of a trace of ten million calls, in each format.

The traces are generated. Each of 16 ranks reads its share of the files in every epoch (open, three reads, close), and
then writes to a shared file in as many calls. Every write has its own offset, so Recorder cannot compress it away.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import STAGER, BenchmarkError, Target, parser, report
from benchmarks.planning import PEAK, measure
from benchmarks.workloads.traces import WRITERS, Call

RANKS, EPOCHS, WRITE_SIZE = 16, 10, 4096


def calls_of(rank: int, files: int) -> Iterator[Call]:
    checkpoint, written = "/lustre/run/checkpoint.bin", 0
    for epoch in range(EPOCHS):
        share = range((rank + epoch) % RANKS, files, RANKS)
        for number in share:
            path = f"/lustre/data/train/n{number % 1000:08}/image_{number:07}.jpg"
            yield from (Call("open", path), *[Call("read", path, 65536)] * 3, Call("close", path))
        yield Call("open", checkpoint, os.O_WRONLY)
        for _ in range(5 * len(share) - 2):
            yield Call("pwrite", checkpoint, WRITE_SIZE, ((written := written + 1) * RANKS + rank) * WRITE_SIZE)
        yield Call("close", checkpoint)


def main(argv: list[str]) -> int:
    options = parser(__doc__, files=100_000, presets="pfs", repeats=1).parse_args(argv)
    results, targets = {}, []
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.only or WRITERS:
            trace, page = Path(options.keep_data or temporary, f"{name} {options.files}"), Path(temporary, "page.html")
            if not trace.exists():
                WRITERS[name](trace, [calls_of(rank, options.files) for rank in range(RANKS)])
            results |= measure({name: [STAGER, "report", trace, "-o", page]}, options.repeats)
            if f"{3 * EPOCHS * options.files:,}" not in page.read_text():
                raise BenchmarkError(f"the report of {name} does not count every read")
            targets.append(Target(f"seconds, {name}", results[name].seconds, at_most=30))
            targets.append(Target(f"MB, {name}", results[name].notes[PEAK], at_most=500))
    title = f"Reporting on a generated trace of {10 * EPOCHS * options.files:,} calls on {options.files:,} files"
    return 0 if report(title, results, targets, options.json) else 1
