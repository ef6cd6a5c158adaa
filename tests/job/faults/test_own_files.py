"""What a job does to its own files and folders works as without stager, and costs its inputs nothing."""

import json
import os
import sys

import pytest

from tests.support.commands import run
from tests.support.jobs import STAGER

PRELUDE = """
import os, sys
from stager.store.index import Index
index = Index(os.environ["STAGER_JOB"])
generation = index.head.generation
"""


@pytest.fixture
def job(manifest, dest, tmp_path):
    """Runs a script on the paths, and gives its output and the summary."""

    def start(script, paths, *options):
        options = "--manifest", manifest(paths), "--dest", dest, "--stats", tmp_path / "stats", *options
        result = run(STAGER, "run", *options, "--", sys.executable, "-c", PRELUDE + script, *paths, cwd=tmp_path)
        return result.stdout.split(), json.loads((tmp_path / "stats").read_text())

    return start


@pytest.mark.parametrize(
    "removal", ["os.unlink(path)", "open(top + '/new', 'w').close(); os.rename(top + '/new', path)"]
)
def test_inputs_that_the_copier_is_reading_can_be_removed(job, dataset, slowfs, removal):
    data = dataset(8, 4_000_000)
    data = data.under(slowfs(data, "hdd").path)
    script = f"""
import shutil
top, paths = {str(data.root)!r}, sys.argv[1:]
while not (busy := [n for n, entry in enumerate(index.entries) if entry.source_users]):
    assert index.head.ready_files < len(paths)
path = paths[busy[0]]
{removal}
print(index.entries[busy[0]].source_users)
for name in os.listdir(top):
    shutil.rmtree(f"{{top}}/{{name}}")
"""
    output, _ = job("while not index.has_table(): pass" + script, data)
    assert output == ["0"] and not os.listdir(data.root)


def test_a_folder_goes_once_its_placeholders_have(job, dataset, slowfs):
    data = dataset(1)
    data = data.under(slowfs(data, None).path)
    script = """
import threading
folder, file = os.path.dirname(sys.argv[1]), open(sys.argv[1], "r+")
os.unlink(sys.argv[1])
try:
    os.rmdir(folder)
except OSError as error:
    print(error.errno)
threading.Timer(0.05, file.close).start()
os.rmdir(folder)
"""
    assert job(script, data)[0] == ["39"]


def test_temporary_folders_start_no_check_even_when_there_are_too_many_to_watch(job, tmp_path):
    paths = [tmp_path / f"data/{number}/a/b/c/d/e/f/g/sample" for number in range(60)]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_text("old")
    script = """
for number in range(20):
    os.mkdir("new"); os.chmod("new", 0o700); os.rename("new", "done"); os.rmdir("done")
os.utime("data")
print(index.head.watched_is_full, index.head.generation - generation)
print(sum(open(path).read() == "old" for path in sys.argv[1:]))
for path in reversed(sys.argv[1:]):
    os.rename(os.path.dirname(path), os.path.dirname(path) + ".moved")
    assert not os.access(path, os.R_OK)
"""
    output, summary = job(script, paths, "--check", "never", "--wait", "all")
    assert (output, summary["hits"]) == (["1", "0", "60"], 60)


def test_the_inode_numbers_of_removed_inputs_are_free_for_outputs(job, dataset):
    data = dataset(8)
    script = """
import shutil
shutil.rmtree(os.path.dirname(sys.argv[1]))
for number in range(20):
    os.mkdir(folder := os.path.dirname(sys.argv[1]))
    open(f"{folder}/output", "w").close()
    os.rename(folder, folder + ".done")
    shutil.rmtree(folder + ".done")
print(index.head.generation - generation, len([open(path).close() for path in sys.argv[1:] if os.path.exists(path)]))
"""
    output, summary = job(script, data, "--check", "step", "--wait", "all")
    assert (output, summary["hits"]) == (["0", "6"], 6)


def test_more_outputs_than_can_be_noted_leave_the_inputs_staged(job, dataset):
    data = dataset(20, 100_000)
    script = """
import stager, time
for number in range(2 * index.head.changed_words):
    open(f"output{number}", "w").close()
for path in stager.prefetch(sys.argv[:0:-1]):
    deadline = time.monotonic() + 20
    while index.state(index.find(os.fsencode(path))) != State.READY:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    open(path).close()
print(index.head.changed_is_full, index.head.generation - generation)
"""
    script = "from stager.store.index import State" + script
    output, summary = job(script, data, "--check", "step", "--wait", "all", "--budget", "1MB")
    assert (output, summary["hits"], summary["misses"]) == (["1", "0"], 20, 0)
