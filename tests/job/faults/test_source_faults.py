"""The source fails the copier, or is no longer what the plan says."""

import os

import pytest

from tests.support.jobs import checksum


@pytest.fixture
def ailing(slowfs, tmp_path):
    """`ailing(data, **faults)` gives the data's paths on a faulty mount, and a function that heals them."""

    def mount(data, **faults):
        (tmp_path / "way").symlink_to(slowfs(data, None, **faults).path)
        (tmp_path / "sound").symlink_to(data.root)
        return data.under(tmp_path / "way"), lambda: (tmp_path / "sound").replace(tmp_path / "way")

    return mount


def test_read_errors(stager, live_job, dataset, manifest, dest, ailing):
    data, heal = ailing(dataset(40), fail_every=1)
    plan = manifest(data)
    result = stager("stage", plan, "--dest", dest, check=False)
    assert result.returncode == 1 and "sample00000.bin: Input/output error" in result.stderr
    assert "20 more files" in result.stderr

    job = live_job(data, "--manifest", plan, "--dest", dest, "--wait", "all")
    heal()
    assert job.finish() == checksum(data)
    assert (job.stats["failed_files"], job.stats["misses"], job.stats["staged_files"]) == (40, 40, 0)
    assert len(job.warnings) == 1 and "Input/output error" in job.warnings[0]
    assert "40 copied now" in stager("stage", plan, "--dest", dest).stderr


def test_a_source_that_hangs_holds_neither_the_jobs_start_nor_its_end(live_job, dataset, manifest, dest, ailing):
    stuck, heal = ailing(dataset(5), io_us=30_000_000)
    data = [*stuck, *dataset(5)]
    job = live_job(data, "--manifest", manifest(data), "--dest", dest, "--wait", "all")
    heal()
    assert job.finish() == checksum(data)
    assert (job.stats["hits"], job.stats["misses"]) == (5, 5) and not list(dest.iterdir())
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
    assert job.finish() == checksum(data) and job.stats["hits"] == 1 and not job.warnings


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
    assert job.finish() == checksum(data) and job.stats["hits"] == 1 and not job.warnings
