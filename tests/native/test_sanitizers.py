import json
import sys

import pytest

from tests.native.contract.jobs import cases, changing, descriptors, reading
from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.jobs import checksum

both = pytest.mark.parametrize("kind", ["address,undefined", "thread"])

THREE_EPOCHS = """
import sys, time, zlib, stager
for epoch in range(3):
    total = 0
    for path in stager.prefetch(sys.argv[1:]):
        time.sleep(0.002)
        total = zlib.crc32(stager.open(path, "rb").read(), total)
    print(total)
"""


@pytest.mark.parametrize("module", [reading, changing, descriptors], ids=lambda module: module.__name__)
def test_every_entry_point(sanitized, manifest, dest, tmp_path, module):
    build, root, recording = sanitized("address,undefined"), tmp_path / "cases", tmp_path / "recording"
    recording.mkdir()
    plan = manifest([root / case / name for case in cases.of(module) for name in cases.furnish(root / case)])
    settings = f"LD_PRELOAD={build.preload}", f"STAGER_RECORD={recording}", "STAGER_RECORD_CALLS=1"
    command = "env", "-C", CHECKOUT, *settings, sys.executable, "-m", cases.__name__, module.__name__, root
    job = build.stager("run", "--manifest", plan, "--dest", dest, "--wait", "all", "--", *command)
    assert all(outcome["copies"] for outcome in json.loads(job.stdout).values())


@both
def test_threads_signals_and_forks(sanitized, manifest, dest, tmp_path, kind):
    build, program, stats = sanitized(kind), tmp_path / "stress", tmp_path / "stats.json"
    source = CHECKOUT / "tests/native/preload/stress.c"
    run("gcc", "-O1", "-pthread", f"-fsanitize={kind}", "-DSTACK=(1<<20)", source, "-o", program)
    files = [tmp_path / f"sample{number}" for number in range(40)]
    for file in files:
        file.write_bytes(bytes(at % 251 for at in range(2000)))
    command = "env", f"LD_PRELOAD={build.preload}", f"STAGER_RECORD={tmp_path}", program, *files
    build.stager(
        "run", "--manifest", manifest(files), "--dest", dest, "--wait", "all", "--stats", stats, "--", *command
    )
    assert json.loads(stats.read_text())["hits"] >= len(files)


@both
@pytest.mark.parametrize("supply", ["source", "pack-and-cache"])
def test_copier_in_a_sliding_window(sanitized, stager, dataset, manifest, dest, tmp_path, kind, supply):
    data, stats = dataset(200, 20_000), tmp_path / "stats.json"
    plan, options = manifest(data), ["--dest", dest, "--budget", "1.5MB", "--stats", stats, "--no-preload"]
    if supply != "source":
        stager("pack", plan, "-o", tmp_path / "pack")
        plan, options = tmp_path / "pack", [*options, "--cache", tmp_path / "cache"]
    command = sys.executable, "-c", THREE_EPOCHS, *data
    job = sanitized(kind).stager("run", "--manifest", plan, *options, "--wait", "all", "--", *command)
    assert job.stdout.split() == [str(checksum(data))] * 3
    assert json.loads(stats.read_text())["hits"] > 0
