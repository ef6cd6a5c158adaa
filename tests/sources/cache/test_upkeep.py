"""Bounds, damage, `status` and `clean`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stager.sources.cache import Cache
from tests.sources.cache.conftest import objects
from tests.sources.packs.conftest import contents
from tests.support.waiting import wait_until


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setenv("STAGER_CONFIG", str(tmp_path / "config.yaml"))

    def write(**settings):
        (tmp_path / "config.yaml").write_text(json.dumps({"cache": "cache", **settings}))
        return tmp_path / "cache"

    return write


def test_the_longest_unused_give_way(configure, dataset, manifest, job):
    cache = configure(cache_budget=8 * 4096)
    old, used, new = (manifest(dataset(4)) for _ in range(3))
    assert [job(plan, []).files_from_cache for plan in (used, old, used, new, used, new, old)] == [0, 0, 4, 0, 4, 4, 0]
    assert len(objects(cache)) == 8
    configure(cache_budget=2 * 4096)
    job(new, [])
    assert len(objects(cache)) == 2


def test_a_data_set_larger_than_the_cache_keeps_its_share(configure, dataset, manifest, job):
    configure(cache_budget=8 * 4096)
    plan = manifest(dataset(20))
    job(plan, [])
    assert job(plan, []).files_from_cache > 0


def test_a_sweep_that_overlaps_another_job_leaves_the_count_right(configure, dataset, manifest, job):
    place = configure(cache_budget=8 * 4096)
    first, second, third = (manifest(dataset(8)) for _ in range(3))
    job(first, [])

    class Overlapped(Cache):
        def walk(self):
            """The second job comes after the listing, and would replace every object that was listed."""
            listed = [path for path, _ in super().walk()]
            job(second, [])
            return [(path, os.stat(path)) for path in listed if os.path.exists(path)]

    cache = Overlapped(str(place))
    cache.usage.swept_at = 0
    cache.sweep(8 * 4096, 1)
    assert (cache.usage.files, cache.usage.bytes) == (len(objects(place)), 8 * 4096)
    job(third, [])
    assert len(objects(place)) == 8


def test_old_files_go(configure, dataset, manifest, job):
    cache = configure(cache_days=0.3 / 86400)
    job(manifest(dataset(4)), [])
    time.sleep(1)
    job(manifest(dataset(1)), [])
    assert len(objects(cache)) == 1


def test_clean_takes_nothing_from_a_running_job(dataset, manifest, job, any_cache):
    data = dataset(4)
    script = f"""import subprocess, sys
subprocess.run([{sys.executable!r}, '-m', 'stager', 'clean', '--cache', sys.argv[1]], check=True)
print(open(sys.argv[2], 'rb').read().hex())"""
    done = job(manifest(data), [any_cache, data[0]], "--cache", any_cache, script=script)
    assert (done.output.split()[-1], done.hits) == (data[0].read_bytes().hex(), 1)
    assert not list(any_cache.iterdir())


def test_status_finds_a_cache_that_was_named_once(stager, dataset, manifest, job, tmp_path):
    job(manifest(dataset(4)), [], "--cache", tmp_path / "$odd")
    assert "$odd/stager-cache-" in stager("status").stdout
    (cache,) = json.loads(stager("status", "--cache", tmp_path / "$odd", "--json").stdout)["caches"]
    assert (cache["files"], cache["bytes"]) == (4, 4 * 4096)


def test_a_damaged_cache_starts_anew(configure, dataset, manifest, job):
    cache, data = configure(), dataset(4)
    job(manifest(data), [])
    next(cache.glob("*/usage")).write_bytes(b"")
    done = job(manifest(data), data)
    assert (done.contents, done.warnings, len(objects(cache))) == (contents(data), [], 4)


def test_a_job_that_is_killed_mid_copy_leaves_nothing_to_clean(dataset, manifest, job, any_cache, tmp_path):
    data = dataset(40, 100_000)
    (tmp_path / "slow.yaml").write_text("bytes_per_second: 100kB")
    options = "--manifest", manifest(data), "--dest", tmp_path / "scratch", "--cache", any_cache
    command = [sys.executable, "-m", "stager", "run", *options, "--wait=all", "--", "true"]
    with subprocess.Popen(command, env={**os.environ, "STAGER_CONFIG": tmp_path / "slow.yaml"}) as runner:
        try:
            wait_until(lambda: objects(any_cache), 30)
            (agent,) = Path(f"/proc/{runner.pid}/task/{runner.pid}/children").read_text().split()
            runner.send_signal(signal.SIGSTOP)  # so that it starts no other
            os.kill(int(agent), signal.SIGKILL)
            wait_until(lambda: len(os.listdir(f"/proc/{agent}/task")) == 1, 30)
        finally:
            runner.kill()
    done = job(manifest(data), data, "--cache", any_cache)
    assert (done.contents, done.warnings, len(objects(any_cache))) == (contents(data), [], 40)
    assert 0 < done.files_from_cache < 40
    job(manifest(data), [], "--cache", any_cache)
    assert not list((tmp_path / "scratch").iterdir())


def test_a_cache_that_cannot_be_made_costs_one_warning(dataset, manifest, job):
    data = dataset(4)
    done = job(manifest(data), data, "--cache", data[0] / "cache")
    (warning,) = done.warnings
    assert (done.hits, "without the cache" in warning) == (4, True)
