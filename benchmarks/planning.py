"""Planning from a 128,000-file Darshan log beside PyDarshan's own reading of it, and from ten times as many files.

The log is recorded/imagenet under STAGER_TEST_LOGS if that is set, and else the tests' malware log with its records
repeated under other names. The larger log is always such a repetition. The data itself is not there.
"""

import json
import os
import re
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from benchmarks.harness import STAGER, BenchmarkError, Result, Target, parser, ratio, report

PYDARSHAN = "import sys, darshan; darshan.DarshanReport(sys.argv[1], read_all=True).records['POSIX'].to_df()"
# A process inherits its parent's peak memory, so a small one does the measuring.
MEASURE = """
import json, resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(json.dumps([time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024]))
"""
PEAK = "largest process MB"

# Log format 3.41: the header's size, and where in it the regions of the names and the POSIX records are given.
HEADER, NAMES, POSIX, REGIONS_END = 1328, 32, 64, 1072
RECORD = 704


def repeat_log(source: Path, target: Path, files: int) -> Path:
    """Write a log of that many POSIX records, by repeating the source's with new ids and folders."""
    log = source.read_bytes()
    names_at, names_length = struct.unpack_from("QQ", log, NAMES)
    records_at, records_length = struct.unpack_from("QQ", log, POSIX)
    names = dict(re.findall(rb"(.{8})([^\0]*)\0", zlib.decompress(log[names_at : names_at + names_length]), re.DOTALL))
    block = zlib.decompress(log[records_at : records_at + records_length])
    records = [block[at : at + RECORD] for at in range(0, len(block), RECORD)]
    records = [record for record in records if names[record[:8]].startswith(b"/")]
    new_names, new_records = b"", b""
    for copy, first in enumerate(range(0, files, len(records))):
        numbered = [(struct.pack("Q", 1 + first + n), record) for n, record in enumerate(records[: files - first])]
        new_names += zlib.compress(b"".join(b"%s/%d%s\0" % (id, copy, names[old[:8]]) for id, old in numbered), 1)
        new_records += zlib.compress(b"".join(id + old[8:] for id, old in numbered), 1)
    header = bytearray(log[:NAMES].ljust(REGIONS_END, b"\0") + log[REGIONS_END:HEADER])
    struct.pack_into("QQ", header, NAMES, names_at, len(new_names))
    struct.pack_into("QQ", header, POSIX, names_at + len(new_names), len(new_records))
    target.write_bytes(header + log[HEADER:names_at] + new_names + new_records)
    return target


def measure(commands: dict[str, list[object]], repeats: int) -> dict[str, Result]:
    results = {name: Result() for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            run = subprocess.run([sys.executable, "-c", MEASURE, *map(str, command)], capture_output=True, text=True)
            if run.returncode:
                raise BenchmarkError(f"{name} failed: {run.stderr}")
            seconds, peak = json.loads(run.stdout)
            results[name].runs.append(seconds)
            results[name].notes_by_run.append({PEAK: peak / 1e6})
    return results


def main(argv: list[str]) -> int:
    options = parser(__doc__, files=128_000, presets="pfs", repeats=3).parse_args(argv)
    recorded = next(Path(os.environ.get("STAGER_TEST_LOGS", os.devnull)).glob("recorded/imagenet/*.darshan"), None)
    seed = recorded or next(Path(__file__).parents[1].glob("tests/data/darshan/malware/*.darshan"))
    with tempfile.TemporaryDirectory() as temporary:
        folder, use_recorded = Path(temporary), recorded and options.files == 128_000
        log = seed if use_recorded else repeat_log(seed, folder / "1.darshan", options.files)
        larger = repeat_log(seed, folder / "10.darshan", 10 * options.files)
        plan = [STAGER, "plan", "-o", folder / "manifest"]
        results = measure(
            {"PyDarshan": [sys.executable, "-c", PYDARSHAN, log], "stager": [*plan, log]}, options.repeats
        )
        results |= measure({"stager, 10 times the files": [*plan, larger]}, 1)
    theirs, ours, ours_larger = (result.notes[PEAK] for result in results.values())
    targets = [
        ratio(results, "stager", "PyDarshan", at_most=1),
        Target("memory, stager / PyDarshan", ours / theirs, at_most=0.5),
        ratio(results, "stager, 10 times the files", "stager", at_most=12),
        Target("GB for 10 times the files", ours_larger / 1000, at_most=1.5),
    ]
    title = f"Planning from a {'recorded' if use_recorded else 'repeated'} Darshan log of {options.files:,} files"
    return 0 if report(title, results, targets, options.json) else 1
