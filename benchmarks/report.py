"""The HTML report of a 128,000-file Darshan log, beside PyDarshan's mere reading of it.

The log is recorded/imagenet under STAGER_TEST_LOGS if that is set, and else the tests' malware log with its records
repeated under other names.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import STAGER, Target, parser, report
from benchmarks.planning import PYDARSHAN, measure, repeat_log


def main(argv: list[str]) -> int:
    options = parser(__doc__, files=128_000, presets="pfs", repeats=3).parse_args(argv)
    recorded = next(Path(os.environ.get("STAGER_TEST_LOGS", os.devnull)).glob("recorded/imagenet/*.darshan"), None)
    seed = recorded or next(Path(__file__).parents[1].glob("tests/data/darshan/malware/*.darshan"))
    with tempfile.TemporaryDirectory() as temporary:
        page, use_recorded = Path(temporary, "report.html"), recorded and options.files == 128_000
        log = seed if use_recorded else repeat_log(seed, Path(temporary, "1.darshan"), options.files)
        commands = {"PyDarshan": [sys.executable, "-c", PYDARSHAN, log], "stager": [STAGER, "report", log, "-o", page]}
        results = measure(commands, options.repeats)
        targets = [
            Target("seconds for the report", results["stager"].seconds, at_most=10),
            Target("MB of the page", page.stat().st_size / 1e6, at_most=5),
        ]
    title = f"Reporting on a {'recorded' if use_recorded else 'repeated'} Darshan log of {options.files:,} files"
    return 0 if report(title, results, targets, options.json) else 1
