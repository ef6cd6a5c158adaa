import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sources.cache.conftest import objects
from tests.sources.packs.conftest import contents, make_odd_files, rewrite


def test_a_warm_cache_costs_the_source_no_open(dataset, manifest, slowfs, job, any_cache):
    data = dataset(100)
    mount = slowfs(data)
    shared = data.under(mount.path)
    plan = manifest(shared)
    job(plan, [], "--cache", any_cache)
    assert mount.counters()["opens"] == 100
    order = random.Random(0).sample(range(100), 100)
    done = job(plan, [shared[n] for n in order], "--cache", any_cache)
    assert (done.contents, done.files_from_cache) == (contents(data[n] for n in order), 100)
    assert mount.counters()["opens"] == 100


def test_odd_files_come_back_as_they_were(manifest, job, any_cache, tmp_path):
    files = make_odd_files(tmp_path / "odd")
    first, second = (job(manifest(files), files, "--cache", any_cache) for _ in range(2))
    assert (first.contents, second.contents, second.files_from_cache) == (contents(files), contents(files), len(files))
    assert sum(path.stat().st_blocks for path in objects(any_cache)) * 512 < 2**18


def test_the_cache_and_scratch_share_their_bytes(dataset, manifest, job, tmp_path):
    script = "import glob, os, sys; print(*(os.stat(p).st_nlink for p in glob.glob(sys.argv[1] + '/*/objects/*/*')))"
    plan = manifest(dataset(3))
    for _ in range(2):
        assert job(plan, [tmp_path / "c"], "--cache", tmp_path / "c", "--no-preload", script=script).output == "2 2 2\n"


@pytest.mark.parametrize("keep_time", [False, True])
def test_a_file_that_changed_and_kept_its_size_is_noticed(dataset, manifest, job, tmp_path, keep_time):
    data = dataset(4)
    job(manifest(data), [], "--cache", tmp_path / "cache")
    rewrite(data[1], keep_time)
    done = job(manifest(data), data, "--cache", tmp_path / "cache")
    assert (done.contents, done.files_from_cache) == (contents(data), 3)


def test_what_a_job_wrote_to_leaves_the_cache(dataset, manifest, job, tmp_path):
    data = dataset(4)
    job(manifest(data), [data[0]], "--cache", tmp_path / "cache", script="import sys; open(sys.argv[1], 'r+')")
    assert len(objects(tmp_path / "cache")) == 3


def test_a_cached_file_that_was_written_to_is_not_served(dataset, manifest, job, tmp_path):
    data = dataset(4)
    job(manifest(data), [], "--cache", tmp_path / "cache")
    spoilt = objects(tmp_path / "cache")[0]
    spoilt.chmod(0o600)
    rewrite(spoilt)
    spoilt.chmod(0o400)
    done = job(manifest(data), data, "--cache", tmp_path / "cache")
    assert (done.contents, done.files_from_cache) == (contents(data), 3)


def test_a_pack_fills_the_cache(dataset, pack, job, tmp_path):
    data = dataset(4)
    folder = pack(data)
    assert job(folder, data, "--cache", tmp_path / "cache").files_from_pack == 4
    assert job(folder, data, "--cache", tmp_path / "cache").files_from_cache == 4


def test_jobs_side_by_side_under_a_tight_bound(stager, dataset, manifest, tmp_path, any_cache):
    (tmp_path / "config.yaml").write_text(f"cache: {any_cache}\ncache_budget: 200KiB\n")
    sets = [dataset(40) for _ in range(3)] * 2
    plans = [manifest(data) for data in sets]

    def read(data, plan):
        options = "--manifest", plan, "--dest", tmp_path / "scratch", "--wait=all"
        done = stager("run", *options, "--", "cat", *data, env={"STAGER_CONFIG": tmp_path / "config.yaml"}, errors=None)
        assert done.stdout == b"".join(contents(data))
        assert b"warning" not in done.stderr

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(read, sets, plans))
    assert 0 < len(objects(any_cache)) <= 50
