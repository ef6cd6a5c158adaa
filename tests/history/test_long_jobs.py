"""What a job learns when its recording fills."""

import os
import sys

import pytest

from stager.profiles.stored import read_table

EPOCHS = """
import mmap, os, random, sys
for epoch in range(int(sys.argv[1])):
    if not os.fork():
        for path in random.sample(sys.argv[2:], len(sys.argv) - 2):
            with open(path, "rb") as file:
                file.read()
        with open(f"batch{epoch}", "w+b") as file:  # as PyTorch's workers pass on a batch
            file.truncate(10)
            mmap.mmap(file.fileno(), 10)
        os.unlink(file.name)
        os._exit(0)
    os.wait()
print(max(entry.stat().st_size for entry in os.scandir(os.environ["STAGER_RECORD"])))
"""


@pytest.fixture
def train(stager, tmp_path, scratch):
    def run(epochs, paths, budget):
        options = ["--name=train", f"--budget={budget}", "--dest", scratch]
        return stager("run", *options, "--", sys.executable, "-c", EPOCHS, epochs, *paths, cwd=tmp_path)

    return run


def test_a_hundred_epochs_stay_in_the_budget_and_teach_just_what_they_read(train, job, dataset):
    part = dataset(300, size=1)[:200]
    for _ in range(3):  # fewer may be trials
        result = train(100, part, 4 * 10**6)
        assert 0.5 * 10**6 < int(result.stdout) <= 10**6
        assert "out of room" not in result.stderr
    assert job(part).stats["staged_files"] == 200


def test_a_recording_that_is_cut_in_the_first_epoch_says_so_and_is_extended(train, job, dataset):
    data = dataset(1500, size=1)
    for _ in range(3):
        assert "until the recording ran out of room" in train(1, data, 10**6).stderr
    assert job(data).stats["hits"] == 1500


def test_shared_memory_stays_out_of_the_history(train, dataset, history):
    data = dataset(2)
    train(3, data, 10**8)
    with open(history.runs()[0].parts[0].path, "rb") as file:
        paths = read_table(file).files.path.tolist()
    assert bytes(data[0]) in paths
    assert not [path for path in paths if os.path.basename(path).startswith(b"batch")]


def test_a_late_stretch_does_not_load_the_rows_of_ended_workers(stager, dataset, tmp_path):
    stretch = """
import stager, stager.client.regions, tracemalloc
tracemalloc.start()
with stager.profile("steps"):
    open(sys.argv[2]).close()
print(tracemalloc.get_traced_memory()[1])
"""
    command = [sys.executable, "-c", EPOCHS + stretch, 20, *dataset(1500, size=1)]
    recorded, peak = map(int, stager("record", "-o", "whole", "--", *command, cwd=tmp_path).stdout.split())
    assert peak < recorded / 2
