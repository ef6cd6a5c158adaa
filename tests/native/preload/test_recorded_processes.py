import os
import socket
import sys

import pytest

from tests.support.commands import run
from tests.support.needs import need

WORKERS = """
import multiprocessing, os, signal, sys

def work(paths, ending):
    for path in paths:
        with open(path, "rb") as file:
            file.read()
    if ending == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    os._exit(0)

if __name__ == "__main__":
    method, ending, *paths = sys.argv[1:]
    context = multiprocessing.get_context(method)
    workers = [context.Process(target=work, args=(paths[rank::3], ending)) for rank in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    print(*(worker.pid for worker in workers))
"""


@pytest.mark.parametrize(
    ("method", "ending"), [("fork", "exit"), ("spawn", "exit"), ("forkserver", "exit"), ("fork", "kill")]
)
def test_workers_counts_equal_the_truth(recorder, dataset, tmp_path, method, ending):
    data = dataset(size=list(range(1, 1501)))
    (tmp_path / "job.py").write_text(WORKERS)
    pids = recorder.run(sys.executable, tmp_path / "job.py", method, ending, *data).stdout.split()
    recording = recorder.read()
    seen = {
        recording.paths[row["path"]]: (
            recording.processes[row["process"]].pid,
            row["opens"],
            row["reads"],
            row["bytes_read"],
        )
        for row in recording.files
        if recording.paths[row["path"]].startswith(bytes(data.root))
    }
    assert seen == {bytes(path): (int(pids[at % 3]), 1, 2, at + 1) for at, path in enumerate(data)}
    assert recording.complete


def test_a_child_counts_its_own_reads_on_an_inherited_descriptor(recorder, dataset):
    (path,) = dataset(1)
    script = "fd = os.open(sys.argv[1], 0); os.read(fd, 1)\nif os.fork(): os.wait()\nelse: os.read(fd, 20)"
    recorder.python(script, path, env={"SLURM_PROCID": "7"})
    recording = recorder.read()
    rows = recorder.rows(path, recording)
    parent, child = (recording.processes[number] for number in rows["process"])
    assert rows[["opens", "bytes_read"]].tolist() == [(1, 1), (0, 20)]
    assert (child.parent, child.rank, child.host) == (parent.pid, 7, socket.gethostname())
    assert child.command[0] == sys.executable and child.started_ns > parent.started_ns


def test_tiny_processes_cost_little_space(recorder, dataset):
    (path,) = dataset(1)
    recorder.run("sh", "-c", 'for i in $(seq 300); do cat "$0" > /dev/null; done', path)
    (file,) = recorder.folder.iterdir()
    assert recorder.rows(path)["opens"].sum() == 300
    assert file.stat().st_size < 300 * 2048


@pytest.mark.parametrize("limit", ["ulimit -f 100", "export STAGER_RECORD_LIMIT=20000"])
def test_a_recording_without_room_stops_and_says_so(recorder, dataset, limit):
    data = dataset(500, 1)
    assert recorder.run("sh", "-c", f'{limit}; cat "$@" | wc -c', "sh", *data).stdout == "500\n"
    assert not recorder.read().complete


def test_a_full_disk_does_not_harm_the_job(recorder, dataset):
    need(os.geteuid() == 0, "root, to mount a small file system")
    data = dataset(500, 1)
    run("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", recorder.folder)
    try:
        assert recorder.run("sh", "-c", 'cat "$@" | wc -c', "sh", *data).stdout == "500\n"
        recording = recorder.read()
    finally:
        run("umount", recorder.folder)
    assert recording.paths and not recording.complete
