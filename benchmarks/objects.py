"""Staging small objects from S3, against fsspec's own `get`. The server is SeaweedFS on loopback."""

import sys
import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from benchmarks import s3_server
from benchmarks.harness import STAGER, Arena, BenchmarkError, Trial, parser, race, ratio, report
from benchmarks.harness.trial import execute

PREFIX = f"s3://{s3_server.BUCKET}/data"
GET = "import fsspec, sys; fsspec.filesystem('s3').get(sys.argv[1], sys.argv[2], recursive=True)"


def _contents(files: Iterable[Path]) -> Counter[int]:
    return Counter(zlib.crc32(path.read_bytes()) for path in files)


def main(argv: list[str]) -> int:
    arguments = parser(__doc__, files=2000)
    arguments.add_argument("--shape", choices=("tiny", "imagenet"), default="tiny", help="1 to 8 kB, or about 100 kB")
    options = arguments.parse_args(argv)
    if not s3_server.program():
        raise BenchmarkError(f"needs {s3_server.REQUIREMENTS}")
    arena = Arena(options.shape, options.files, options.keep_data)
    expected = _contents(arena.local / name for name in arena.names)
    manifest = arena.work / "manifest"
    plan = [STAGER, "plan", PREFIX, "--policy", "all", "-o", manifest]

    def get(trial: Trial) -> None:
        trial.run(sys.executable, "-c", GET, PREFIX, arena.scratch)

    def stage(trial: Trial) -> None:
        trial.run(STAGER, "stage", manifest, "--dest", arena.scratch)

    def plan_and_stage(trial: Trial) -> None:
        """Like `get`, this and the next start from the prefix alone."""
        trial.run(*plan)
        stage(trial)

    def run(trial: Trial) -> None:
        """The job links the copies elsewhere, since they go when it ends."""
        options = ["--profile", PREFIX, "--policy", "all", "--wait", "all", "--dest", arena.scratch]
        trial.run(STAGER, "run", *options, "--", "sh", "-c", 'cp -al "$STAGER_JOB" "$0"', arena.scratch / "kept")

    def verify(trial: Trial) -> None:
        if _contents(arena.scratch.rglob("*.bin")) != expected:
            raise BenchmarkError("a copy is missing or wrong")

    with (
        s3_server.running(str(arena.work)) as server,
        s3_server.client_settings(s3_server.client_environment(server.endpoint)),
    ):
        server.system.pipe(
            {f"{PREFIX}/{name}": (arena.local / name).read_bytes() for name in arena.names}, batch_size=8
        )
        execute(plan)
        methods = {"fsspec get": get, "plan and stage": plan_and_stage, "run": run, "stage": stage}
        results = race(arena, options.presets[0], methods, options, verify)
    for result in results.values():
        result.notes_by_run = [{}]  # the emulated file system has no part in this race
    targets = [ratio(results, name, "fsspec get", at_most=1) for name in ("plan and stage", "run", "stage")]
    title = f"Objects: {arena.description} ({arena.total_bytes / 1e6:,.0f} MB) from SeaweedFS on loopback"
    return 0 if report(title, results, targets, options.json) else 1
