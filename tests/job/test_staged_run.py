import json
import os
import sys

import pytest

from tests.support.commands import run
from tests.support.jobs import checksum


def test_every_open_is_a_hit_or_a_miss_even_before_the_plan_is_there(stager, dataset, dest, tmp_path):
    data, stats = dataset(50), tmp_path / "stats.json"
    script = 'cat "$@" >/dev/null; until [ $(find $STAGER_JOB/files -type f | wc -l) = 50 ]; do sleep .05; done 2>&-'
    options = ["--profile", data.root, "--dest", dest, "--stats", stats]
    stager("run", *options, "--", "sh", "-c", script, "-", *data)
    counts = json.loads(stats.read_text())
    assert counts["hits"] + counts["misses"] == 50


@pytest.mark.parametrize(("wait", "least"), [("all", 150), ("20%", 30), ("200KiB", 50)])
def test_wait_holds_the_command(live_job, dataset, manifest, dest, slowfs, wait, least):
    data = dataset(150)
    shared = data.under(slowfs(data, "hdd").path)
    job = live_job([], "--manifest", manifest(zip(shared, [4096] * 150, strict=True)), "--dest", dest, "--wait", wait)
    assert job.job.index.head.ready_files >= least
    job.finish()


def test_the_summary_says_why_files_missed(live_job, dataset, manifest, dest):
    data = dataset(100, 20_000)
    job = live_job(data, "--manifest", manifest(data), "--dest", dest, "--wait", "all", "--budget", "1MB")
    assert job.finish() == checksum(data)
    hits = job.stats["hits"]
    assert 30 < hits == job.stats["staged_files"] < 50 and job.stats["misses"] == 100 - hits
    assert f"served {hits} of 100 opens" in job.errors and "no room" in job.errors and not job.warnings


def test_a_run_with_no_hits_says_why(live_job, dataset, manifest, dest):
    job = live_job(dataset(), "--manifest", manifest(dataset()), "--dest", dest, "--wait", "all")
    job.finish()
    assert "no hits: no planned file was opened" in job.errors


def test_the_policys_size_limit_holds_for_files_of_unknown_size(live_job, dataset, dest, tmp_path):
    data = dataset(size=[100, 2**21 - 1, 2**21])
    job = live_job(data, "--profile", data.write_list(tmp_path / "list"), "--dest", dest, "--wait", "all")
    assert job.finish() == checksum(data)
    assert (job.stats["staged_files"], job.stats["hits"], job.stats["misses"]) == (2, 2, 0)


@pytest.mark.parametrize(("check", "in_step", "next_step"), [("open", 1, 1), ("step", 0, 1), ("never", 0, 0)])
def test_when_another_jobs_change_is_seen(live_job, dataset, manifest, dest, check, in_step, next_step):
    data = dataset(1)
    job = live_job(data, "--manifest", manifest(data), "--dest", dest, "--wait", "all", "--check", check)
    versions = [checksum(data)]
    data[0].write_bytes(bytes(4096))
    versions.append(checksum(data))
    assert job.read() == versions[in_step]
    job.job.index.begin_step()
    assert job.finish() == versions[next_step]


def test_the_next_step_copies_what_was_missing_or_changed(live_job, dataset, manifest, dest, wait_until):
    data = dataset(2)
    plan = manifest(data)
    data[0].unlink()
    job = live_job(data, "--manifest", plan, "--dest", dest, "--wait", "all")
    for path in data:
        path.write_text("new")
    job.job.index.begin_step()
    wait_until(job.settled)
    assert job.finish() == checksum(data)
    assert job.stats["hits"] == 2 and not job.warnings


def test_a_file_that_the_command_inherits_for_writing_is_not_staged(stager, dataset, manifest, dest):
    data = dataset(1, 0)
    options = ["--manifest", manifest(data), "--dest", dest, "--wait", "all"]
    with open(data[0], "a") as output:
        script = 'echo mine; cat "$0" >&2'
        stream = {"capture_output": False, "stdout": output, "stderr": -1}
        assert stager("run", *options, "--", "sh", "-c", script, data[0], **stream).stderr.startswith("mine\n")


def test_a_relative_path_hits_under_a_linked_root(stager, dataset, manifest, dest, tmp_path):
    data = dataset(1)
    (tmp_path / "link").symlink_to(data.root)
    options = ["--manifest", manifest(data.under(tmp_path / "link")), "--dest", dest, "--wait", "all"]
    assert "served 1 of 1" in stager("run", *options, "--", "cat", data.names[0], cwd=tmp_path / "link").stderr


def test_two_jobs_on_the_same_data_keep_apart(live_job, dataset, manifest, dest):
    data = dataset()
    one, other = (live_job(data, "--manifest", manifest(data), "--dest", dest, "--wait", "all") for _ in range(2))
    assert one.finish() == other.finish() == checksum(data)
    assert one.stats["hits"] == other.stats["hits"] == len(data)


def test_clean_spares_running_jobs_and_all_that_is_not_stagers(stager, live_job, dataset, manifest, dest):
    data = dataset()
    stager("stage", manifest(data), "--dest", dest)
    (staged,) = dest.iterdir()
    (staged / "files/planted").symlink_to(data.root)
    lookalike = dest / f"stager-{os.geteuid()}-mine"
    lookalike.mkdir()
    job = live_job(data, "--manifest", manifest(data), "--dest", dest, "--wait", "all")
    assert staged.exists()
    assert stager("clean", "--dest", dest).stdout == f"removed {staged}\n"
    assert set(dest.iterdir()) == {lookalike, job.folder}
    assert job.finish() == checksum(data) and job.stats["hits"] == len(data)


def test_a_module_in_the_working_folder_does_not_reach_the_agent(dataset, manifest, dest, tmp_path):
    (tmp_path / "asyncio.py").write_text("raise SystemExit")
    data, program = dataset(1), os.path.join(os.path.dirname(sys.executable), "stager")
    options = ["--manifest", manifest(data), "--dest", dest, "--wait", "all"]
    result = run(program, "run", *options, "--", "cat", data[0], cwd=tmp_path, env={"LD_PRELOAD": "libm.so.6"})
    assert "served 1 of 1" in result.stderr
