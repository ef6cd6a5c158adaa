"""The source fails the copier, or is no longer what the plan says."""

import os

import pytest

from tests.support.jobs import checksum


def test_read_errors(stager, live_job, dataset, manifest, dest, slowfs):
    data = dataset(40)
    plan = manifest(data.under(slowfs(data, None, fail_every=1).path))
    job = live_job(data, "--manifest", plan, "--dest", dest, "--wait", "all")
    assert job.finish() == checksum(data)
    assert job.stats["failed_files"] == 40 and job.stats["staged_files"] == 0
    assert len(job.warnings) == 1 and "Input/output error" in job.warnings[0]
    result = stager("stage", plan, "--dest", dest, check=False)
    assert result.returncode == 1 and "sample00000.bin: Input/output error" in result.stderr
    assert "20 more files" in result.stderr


def test_a_source_that_hangs_holds_neither_the_jobs_start_nor_its_end(live_job, dataset, manifest, dest, slowfs):
    data, other = dataset(5), dataset(5)
    stuck = other.under(slowfs(other, None, io_us=30_000_000).path)
    job = live_job(data, "--manifest", manifest([*stuck, *data]), "--dest", dest, "--wait", "all")
    assert job.finish() == checksum(data)
    assert job.stats["hits"] == 5 and not list(dest.iterdir())
    assert len(job.warnings) == 1 and "the source does not answer" in job.warnings[0]


@pytest.mark.parametrize(
    ("replace", "cause"), [(None, "No such file"), (os.mkfifo, "not a regular"), (os.mkdir, "not a regular")]
)
def test_a_planned_file_is_no_file_any_more(live_job, dataset, manifest, dest, replace, cause):
    data = dataset(5)
    plan = manifest(data)
    data[0].unlink()
    if replace:
        replace(data[0])
    job = live_job(data[1:], "--manifest", plan, "--dest", dest, "--wait", "all")
    assert job.finish() == checksum(data[1:])
    assert (job.stats["hits"], job.stats["failed_files"]) == (4, 1)
    assert len(job.warnings) == 1 and f"{data[0]}: {cause}" in job.warnings[0]


def test_a_file_that_grew_since_planning_is_copied_whole(live_job, dataset, manifest, dest):
    data = dataset(1)
    plan = manifest(data)
    data[0].write_bytes(os.urandom(3_000_000))
    job = live_job(data, "--manifest", plan, "--dest", dest, "--wait", "all")
    assert job.finish() == checksum(data) and job.stats["hits"] == 1


def test_a_file_that_grows_under_the_copier_is_not_served_short(
    live_job, dataset, manifest, dest, tmp_path, wait_until
):
    data = dataset(1, 3_000_000)
    (tmp_path / "slow.yaml").write_text("bytes_per_second: 1500KB")
    job = live_job(
        data, "--manifest", manifest(data), "--dest", dest, env={"STAGER_CONFIG": str(tmp_path / "slow.yaml")}
    )
    wait_until(lambda: list(job.folder.glob("incoming/*")))
    with open(data[0], "ab") as file:
        file.write(b"more")
    wait_until(job.settled)
    assert job.finish() == checksum(data)
