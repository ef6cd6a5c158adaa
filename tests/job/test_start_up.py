"""A named job's second run: code is staged, and what cannot be redirected is warmed."""

import json
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import slowfs as emulator
from stager.history import History, startup
from stager.job import waiting
from stager.settings.request import history_root
from stager.store.bindings import Head, WaitCause
from tests.support.commands import run


@pytest.fixture
def named(stager, dest, tmp_path):
    def start(script, *arguments, wait="all"):
        options = ("--name", "job", "--dest", dest, "--wait", wait, "--stats", tmp_path / "stats")
        done = stager("run", *options, "--", sys.executable, "-B", "-c", script, *arguments, cwd=tmp_path)
        return done, json.loads((tmp_path / "stats").read_text())

    return start


@pytest.fixture
def history(tmp_path):
    return History(history_root(), "job", str(tmp_path))


def build_library(folder, value):
    run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "new", input=f"int value(void) {{ return {value}; }}")
    (folder / "new").replace(folder / "libvalue.so")


IMPORTS = """
import ctypes, os, sys
sys.path.insert(0, sys.argv[1])
library = ctypes.CDLL(sys.argv[1] + "/libvalue.so")
import one, two
print(one.value, two.value, library.value(), os.path.exists(sys.argv[1] + "/ready"), os.listdir(sys.argv[1] + "/data"))
"""


def test_modules_are_staged_and_a_changed_one_is_seen(named, history, slowfs, tmp_path):
    (code := tmp_path / "code/data").mkdir(parents=True)
    for name in ("one", "two"):
        (code.parent / f"{name}.py").write_text("value = 1")
    build_library(code.parent, 1)
    time.sleep(2)
    mount = slowfs(code.parent, None, attr_ms=0).path
    done, stats = named(IMPORTS, mount)
    assert (done.stdout, stats["source_opens"], stats["hits"]) == ("1 1 1 False []\n", 2, 0)
    assert "copies saved no time" in done.stderr
    listed = {(chr(kind), path.decode().removeprefix(f"{mount}/")) for kind, path in startup.load(history)}
    assert {("X", "libvalue.so"), ("O", "one.py"), ("L", "data"), ("S", "two.py")} <= listed
    assert ("N", "ready") not in listed  # which another node may be about to make

    assert named(IMPORTS, mount)[1]["hits"] == 2
    (code.parent / "two.py").write_text("value = 2")
    build_library(code.parent, 2)
    assert named(IMPORTS, mount)[0].stdout == "1 2 2 False []\n"


SCAN = """
import json, os, subprocess, sys, time
counts = lambda: json.loads(subprocess.check_output(["/bin/cat", sys.argv[1] + "/.slowfs-stats"], env={}))
deadline = time.monotonic() + float(sys.argv[2])
while (counts()["stats"] < 200 or counts()["read_bytes"] < 3_000_000) and time.monotonic() < deadline:
    time.sleep(0.05)
before = counts()
for number in range(200):
    os.stat(f"{sys.argv[1]}/{number}")
open(sys.argv[1] + "/table", "r+b").close()
print(counts()["stats"] - before["stats"], before["read_bytes"])
"""


def test_a_scan_and_a_file_opened_to_update_are_warmed(named, slowfs, tmp_path):
    (data := tmp_path / "data").mkdir()
    for number in range(200):
        (data / str(number)).write_text("x")
    (data / "table").write_bytes(bytes(3_000_000))
    (point := tmp_path / "mount").mkdir()
    runs = []
    for patience in (0, 30):
        with emulator.mounted(None, data, point):
            runs.append([int(word) for word in named(SCAN, point, patience)[0].stdout.split()])
    (cold_stats, cold_bytes), (warm_stats, warm_bytes) = runs
    assert cold_stats >= 200 > 20 > warm_stats and cold_bytes < 3_000_000 <= warm_bytes


def test_large_files_that_are_mapped_or_read_at_random_are_staged_by_default(named, tmp_path):
    for name in ("mapped.bin", "random.bin", "streamed.bin"):
        np.arange(1_000_000, dtype=np.uint32).tofile(tmp_path / name)
    script = """if True:
        import mmap, os
        mmap.mmap(os.open("mapped.bin", os.O_RDONLY), 0, prot=mmap.PROT_READ)
        fd = os.open("random.bin", os.O_RDONLY)
        [os.pread(fd, 100, number * 7919 * 101 % 4_000_000) for number in range(100)]
        with open("streamed.bin", "rb", 0) as file:
            while file.read(4096): pass"""
    named(script)
    _, stats = named(script)
    assert (stats["hits"], stats["staged_bytes"] // 10**6) == (2, 8)


def test_the_summary_names_the_longest_wait(stager, dataset, manifest, slowfs, dest, tmp_path):
    data = dataset(100)
    time.sleep(2)
    files = data.under(slowfs(data, "busy-pfs").path)
    options = ("--manifest", manifest(files.paths[:20]), "--dest", dest, "--wait", "all", "--stats", tmp_path / "stats")
    done = stager("run", *options, "--", "md5sum", *files)
    stats = json.loads((tmp_path / "stats").read_text())
    assert (stats["hits"], stats["source_opens"], stats["source_bytes"]) == (20, 80, 80 * 4096)
    assert stats["waited_seconds"] >= 80 * 0.01 and "was for files that were not in the plan" in done.stderr


AFTER_ANOTHER_NODE = """
import os, subprocess, sys, time
mount, store = sys.argv[1:]
time.sleep(0.05)
subprocess.run(["/bin/sh", "-c", f"echo new | /usr/bin/tee {store}/out/stated > {store}/out/updated"], env={})
print(os.path.exists(mount + "/out/stated"), os.path.exists(mount + "/old"))
open(mount + "/out/updated", "r+").close()
"""


def test_what_another_node_made_is_not_looked_up_before_it_is_made_again(named, history, tmp_path):
    (made := tmp_path / "data/out").mkdir(parents=True)
    (made.parent / "old").write_text("x")
    (point := tmp_path / "mount").mkdir()
    for _ in range(2):
        with emulator.mounted(None, made.parent, point, keep_cache=1):  # this client remembers absent names
            assert named(AFTER_ANOTHER_NODE, point, made.parent)[0].stdout == "True True\n"
        for file in made.iterdir():
            file.unlink()
    assert startup.load(history) == [(startup.LOOKED_UP, bytes(point / "old"))]


def test_reading_an_unplanned_file_does_not_raise_the_time_saved():
    head = Head(shared_hits=1000)
    head.waiting[WaitCause.MISSES].requests, head.waiting[WaitCause.MISSES].ns = 10, 10 * 10**6
    head.waiting[WaitCause.UNPLANNED].requests, head.waiting[WaitCause.UNPLANNED].ns = 1, 100 * 10**9
    assert waiting.account(SimpleNamespace(head=head))["saved_seconds"] == 1
