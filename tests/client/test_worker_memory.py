import os
import sys
from array import array

from stager.store.index import Index, TierUsage
from tests.support.commands import run

FILES, STRIDE, WORKERS = 1_280_000, 64, 8
NAME = "/data/train/%07d.JPEG"

# Each worker looks up files from all over the plan, and prints its anonymous memory, inherited or not, in KiB.
JOB = f"""
import os, re, sys, stager
files = int(sys.argv[1])
stager.resolve("/unplanned")
for worker in range({WORKERS}):
    if os.fork() == 0:
        for number in range(worker, {FILES}, {STRIDE}):
            stager.resolve("{NAME}" % (number % files))
        print(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1] + "\\n", end="", flush=True)
        os._exit(0)
for _ in range({WORKERS}):
    assert os.wait()[1] == 0
"""


def workers_memory(folder, files):
    folder.mkdir()
    room = TierUsage(folder=os.fsencode(folder), block_size=4096, byte_limit=2**40, inode_limit=2**30)
    Index.create(str(folder), "step", [room])
    index = Index(str(folder))
    names = "".join(NAME % number + "\0" for number in range(files))
    index.publish(bytearray(names, "ascii"), array("q", [1]) * files, [])
    index.complete()
    sizes = run(sys.executable, "-c", JOB, files, env={"STAGER_JOB": folder}).stdout.split()
    assert sum(index.head.misses) == WORKERS * FILES // STRIDE  # each look-up found its entry
    (folder / "index").unlink()
    return max(map(int, sizes))


def test_a_workers_own_memory_does_not_grow_with_the_plan(tmp_path):
    assert workers_memory(tmp_path / "large", FILES) < workers_memory(tmp_path / "small", 1000) + 1024
