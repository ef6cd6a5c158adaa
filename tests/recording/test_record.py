import json
import signal
import subprocess
import sys

import pytest

from stager.profiles import read_profile

WORKERS = """
import multiprocessing, os, signal, sys

def work(paths, killed):
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            while file.read(1000):
                pass
    if killed:
        os.kill(os.getpid(), signal.SIGKILL)

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    workers = [context.Process(target=work, args=(sys.argv[2:], killed)) for killed in (False, True, True)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    assert [worker.exitcode for worker in workers] == [0, -9, -9]
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_counts_equal_the_truth_under_killed_workers(stager, dataset, tmp_path, method):
    sizes = [0, 1, 999, 1000, 1001, 70_000]
    data = dataset(size=sizes)
    (tmp_path / "workers.py").write_text(WORKERS)
    stager("record", "-o", "new/folder", "--", sys.executable, "workers.py", method, *data, cwd=tmp_path)
    files = read_profile([str(tmp_path / "new/folder")]).files
    rows = [files.path.tolist().index(bytes(path)) for path in data]
    assert files.size[rows].tolist() == sizes
    assert files.opens[rows].tolist() == files.empty_reads[rows].tolist() == [3] * 6
    assert files.bytes_read[rows].tolist() == [3 * size for size in sizes]
    assert files.reads[rows].tolist() == [3 * (-(-size // 1000) + 1) for size in sizes]


def test_a_recording_is_a_profile_while_its_job_runs(stager, dataset, tmp_path, wait_until):
    data = dataset()
    script = 'cat "$@" >/dev/null; touch read; exec sleep 60'
    command = [sys.executable, "-m", "stager", "record", "-o", "rec", "--", "sh", "-c", script, "-", *data]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        wait_until((tmp_path / "read").exists)
        plan = json.loads(stager("plan", "rec", "--json", "-o", "plan", cwd=tmp_path).stdout)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert (plan["profile"]["bytes_read"], plan["selected"]["files"]) == (20 * 4096, 20)
    assert stager("show", "plan", "--paths", cwd=tmp_path).stdout.split() == list(map(str, data))


def test_streams_and_status_pass_through(stager, tmp_path):
    result = stager("record", "-o", tmp_path, "--", "sh", "-c", "cat; exit 7", input="text", check=False)
    assert (result.stdout, result.returncode) == ("text", 7)


def test_a_folder_that_cannot_be_made_stops_before_the_command(stager, tmp_path):
    (tmp_path / "taken").touch()
    result = stager("record", "-o", "taken", "--", "touch", "ran", cwd=tmp_path, check=False)
    assert (result.returncode, result.stderr) == (1, "stager: cannot record in taken: it is not a folder\n")
    assert not (tmp_path / "ran").exists()


def test_a_second_run_is_added_and_each_is_counted_once(stager, dataset, home):
    data = dataset(3)
    stager("record", "-o", "~/rec", "--", "cksum", *data)
    assert "earlier recording" in stager("record", "-o", "~/rec", "--", "cksum", *data).stderr
    assert read_profile(["~/rec", str(next((home / "rec").iterdir()))]).totals.bytes_read == 2 * 3 * 4096


def test_an_incomplete_recording_is_extended(stager, dataset, tmp_path):
    data = dataset()
    stager("record", "-o", tmp_path / "rec", "--", "cksum", *data[:8])
    (tmp_path / "rec/incomplete").touch()
    profile = read_profile([str(tmp_path / "rec")])
    assert (profile.partial, len(profile.files)) == (True, 20)


def test_a_data_set_of_rec_files_is_no_recording(tmp_path):
    (tmp_path / "train.rec").write_bytes(b"\x0a\x23\xd7\xce RecordIO")
    assert read_profile([str(tmp_path)]).files.path.tolist() == [bytes(tmp_path / "train.rec")]
