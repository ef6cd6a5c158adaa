"""The peak memory of `plan`, `report -o` and a first `--name` run, which peaks at its end.

The job forks four workers for each epoch, which read the shuffled files whole. The Darshan log is the tests' malware
log with its records repeated under other names.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import STAGER, BenchmarkError, Result, Target, parser, report
from benchmarks.planning import PEAK, measure, repeat_log

EPOCHS = 3
JOB = """
import os, random, sys
folder, files, epochs = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
order = list(range(files))
for epoch in range(epochs):
    random.Random(epoch).shuffle(order)
    for worker in range(4):
        if not os.fork():
            for number in order[worker::4]:
                file = os.open(f"{folder}/class{number // 1000:04}/image{number:08}.jpg", os.O_RDONLY)
                while os.read(file, 65536):
                    pass
                os.close(file)
            os._exit(0)
    for worker in range(4):
        assert not os.wait()[1]
"""


def make_files(folder: Path, files: int) -> None:
    for number in range(files):
        path = folder / f"class{number // 1000:04}/image{number:08}.jpg"
        if not number % 1000:
            path.parent.mkdir(parents=True)
        with path.open("wb") as file:
            file.truncate(1000)


def peaks(data: Path, files: int) -> dict[str, Result]:
    job = [sys.executable, "-c", JOB, str(data), str(files), str(EPOCHS)]
    seed = next(Path(__file__).parents[1].glob("tests/data/darshan/malware/*.darshan"))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        sources = {"recording": folder / "plain", "--calls recording": folder / "calls"}
        for source, options in zip(sources.values(), ([], ["--calls"]), strict=True):
            subprocess.run([STAGER, "record", "-o", source, *options, "--", *job], check=True, capture_output=True)
        sources["Darshan log"] = repeat_log(seed, folder / "1.darshan", files)
        commands: dict[str, list[object]] = {
            f"{verb}, {name}": [STAGER, verb, source, "-o", folder / output]
            for verb, output in (("plan", "manifest"), ("report", "page.html"))
            for name, source in sources.items()
        }
        run = [STAGER, "run", "--name", "job", "--dest", folder / "scratch", "--budget", "20GB", "--", *job]
        commands["run --name"] = ["env", f"XDG_STATE_HOME={folder}/state", *run]
        results = measure(commands, 1)
        if not any(folder.glob(f"state/stager/*/*/*-{files}-full.npz")):
            raise BenchmarkError("the named run did not learn all of its files")
    return {f"{name}: {files:,} files": result for name, result in results.items()}


def main(argv: list[str]) -> int:
    options = parser(__doc__, files=200_000, presets="pfs", repeats=1).parse_args(argv)
    few, results = max(options.files // 10, 1), {}
    with tempfile.TemporaryDirectory() as temporary:
        make_files(data := Path(temporary), options.files)
        for files in (few, options.files):
            results |= peaks(data, files)
    targets = [Target("MB at most", max(result.notes[PEAK] for result in results.values()), at_most=300)]
    return 0 if report("Peak memory", results, targets, options.json) else 1
