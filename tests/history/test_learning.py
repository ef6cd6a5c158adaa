import os
import signal
import subprocess
import sys
import zlib

from stager.history import histories


def test_the_first_run_learns_and_the_second_is_staged(job, dataset):
    data = dataset()
    first, second = job(data), job(data)
    assert "learning" in first.said
    assert (first.stats["staged_files"], second.stats["hits"], second.stats["misses"]) == (0, 20, 0)
    assert "planned from 1 earlier run of 'train' (20 files)" in second.said
    assert "learning" not in second.said
    assert first.warnings == second.warnings == []


def test_a_run_that_ends_before_the_agent_starts_says_that_it_is_learning(job, dataset):
    said = job(dataset(), "--wait", "none").said
    assert "learning" in said
    assert "plan was ready" not in said


def test_a_staged_run_teaches_source_paths(job, dataset):
    data = dataset()
    assert [job(data).stats["hits"] for _ in range(5)] == [0, 20, 20, 20, 20]


def test_each_source_file_is_opened_once(job, dataset, slowfs):
    data = dataset()
    mount = slowfs(data, preset=None)
    job(data.under(mount.path))
    job([*data.under(mount.path)] * 3)
    assert mount.counters()["opens"] == 2 * len(data)


def test_another_name_or_folder_is_another_job(job, dataset, tmp_path):
    data = dataset()
    job(data)
    (tmp_path / "link").symlink_to(tmp_path)
    assert "learning" in job(data, name="evaluate").said
    assert "learning" in job(data, cwd=data.root).said
    assert job(data, cwd=tmp_path / "link").stats["hits"] == 20


def test_the_policy_and_remap_apply(job, dataset, tmp_path):
    data = dataset(size=[100, 100, 3 * 2**20])
    job(data)
    assert job(data).stats["hits"] == 2
    moved = data.under(data.root.rename(tmp_path / "moved"))
    assert job(moved, "--policy", "all", "--remap", f"{data.root}={moved.root}").stats["hits"] == 3


def test_outputs_and_scripts_are_not_staged_but_mapped_files_are(stager, dataset, tmp_path, scratch):
    data = dataset(3)
    (tmp_path / "launch").write_text(
        "import mmap, sys\nopen('log', 'a').write('x'); open('log').read()\n"
        "for path in sys.argv[1:]:\n    with open(path) as file: mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)\n"
    )
    command = ["run", "--name=x", "--wait=all", "--dest", scratch, "--", sys.executable, "launch", *data]
    stager(*command, cwd=tmp_path)
    assert "staged 3 of 3 files" in stager(*command, cwd=tmp_path).stderr


def test_a_job_with_no_name_is_not_recorded(stager, dataset, scratch):
    data = dataset()
    script = 'cat "$@" >/dev/null; ls "$STAGER_JOB/recording"'
    assert stager("run", "--profile", data.root, "--dest", scratch, "--", "sh", "-c", script, "-", *data).stdout == ""
    assert histories() == []


def test_a_job_that_cannot_be_recorded_says_so(job, dataset):
    (warning,) = job(dataset(), "--no-preload").warnings
    assert "nothing was recorded" in warning


def _start_and_read(data, tmp_path, scratch, wait_until):
    script = 'cat "$@" >/dev/null; touch read; exec sleep 60'
    options = ["run", "--name=train", "--wait=all", "--dest", scratch, "--", "sh", "-c", script, "-", *data]
    process = subprocess.Popen([sys.executable, "-m", "stager", *options], cwd=tmp_path, stderr=subprocess.DEVNULL)
    wait_until((tmp_path / "read").exists)
    return process


def test_the_agent_saves_the_recording_of_a_killed_job(job, dataset, tmp_path, scratch, wait_until):
    data = dataset()
    process = _start_and_read(data, tmp_path, scratch, wait_until)
    process.kill()
    process.wait()
    wait_until(lambda: not list(scratch.iterdir()))
    assert job(data).stats["hits"] == 20


def test_clean_saves_it_if_the_agent_was_killed_too(job, stager, dataset, tmp_path, scratch, wait_until):
    from stager.store.locks import Locks

    data = dataset()
    process = _start_and_read(data, tmp_path, scratch, wait_until)
    locks = Locks(str(next(scratch.iterdir())))
    process.send_signal(signal.SIGSTOP)
    os.kill(locks.agent(), signal.SIGKILL)
    process.kill()
    process.wait()
    wait_until(lambda: locks.agent() is None)
    stager("clean", "--dest", scratch, env={"XDG_STATE_HOME": tmp_path / "elsewhere"})
    assert job(data).stats["hits"] == 20


def test_the_job_reads_the_same_bytes_after_a_file_changed(stager, dataset, tmp_path, scratch):
    data = dataset(4)
    script = "import sys, zlib; print(zlib.crc32(b''.join(open(path, 'rb').read() for path in sys.argv[1:])))"
    command = ["run", "--name=x", "--wait=all", "--dest", scratch, "--", sys.executable, "-c", script, *data]
    stager(*command, cwd=tmp_path)
    data[0].write_bytes(b"longer than before" * 1000)
    assert int(stager(*command, cwd=tmp_path).stdout) == zlib.crc32(b"".join(path.read_bytes() for path in data))


def test_a_short_job_whose_history_has_no_data_is_not_told_to_wait(stager, tmp_path, scratch):
    (tmp_path / "job.sh").write_text("true")
    command = ["run", "--name=x", "--dest", scratch, "--", "sh", "job.sh"]
    assert "recorded 0 files" in stager(*command, cwd=tmp_path).stderr
    assert "ended before" not in stager(*command, cwd=tmp_path).stderr
