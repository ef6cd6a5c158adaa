"""What the check at open asks of the source, and what a time stamp is taken to prove."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.support.commands import run
from tests.support.needs import need

READ_THRICE = "import sys\nfor path in sys.argv[1:] * 3: open(path).close()"


@pytest.fixture
def job(stager, dest, tmp_path):
    def start(plan, *command, config="", flags=("--wait", "all")):
        (tmp_path / "config.yaml").write_text(config)
        options = ("--manifest", plan, "--dest", dest, "--stats", tmp_path / "stats.json", *flags)
        done = stager("run", *options, "--", *command, env={"STAGER_CONFIG": tmp_path / "config.yaml"})
        return done, json.loads((tmp_path / "stats.json").read_text())

    return start


def test_only_a_mount_that_is_not_known_coherent_is_asked_at_each_open(job, dataset, manifest, slowfs):
    data, requests = dataset(50), {}
    time.sleep(2)
    for key in ("", "coherent_mounts", "immutable"):
        mount = slowfs(data, "busy-pfs")
        files = data.under(mount.path)
        plan = manifest([(file, 4096) for file in files])
        done, stats = job(plan, sys.executable, "-c", READ_THRICE, *files, config=key and f"{key}: [{mount.path}]")
        requests[key] = mount.counters()["stats"]
        assert stats["hits"] == 150
        assert (f"`immutable: [{mount.path}]`" in done.stderr) == (not key) == (stats["check_seconds"] > 0.5)
        assert (f"`coherent_mounts: [{mount.path}]`" in done.stderr) == (not key)
    assert requests[""] - 140 > max(requests["coherent_mounts"], requests["immutable"])


def test_only_what_is_declared_immutable_goes_unchecked(job, tmp_path, manifest):
    (tmp_path / "fixed").mkdir()
    (tmp_path / "link").symlink_to("fixed")
    files = [tmp_path / "fixed/a", tmp_path / "fixed-not"]
    for file in files:
        file.write_text("old")
    script = 'for file; do env -i sh -c "printf new >$file"; cat $file; done'
    done, _ = job(manifest(files), "sh", "-c", script, "-", *files, config=f"immutable: {tmp_path}/link/")
    assert done.stdout == "oldnew"


def test_hinted_files_are_looked_up_before_the_reader_comes(job, dataset, manifest, slowfs):
    data = dataset(400, 10)
    time.sleep(2)
    mount = slowfs(data, "pfs", attr_ms=3000)
    files = data.under(mount.path)
    script = """if True:
        import stager, sys, time
        time.sleep(3.5)
        for path in stager.prefetch(sys.argv[1:]):
            open(path).close()
            time.sleep(0.004)
        print(stager.client.resolver.job_index().head.slow_checks)"""
    plan = manifest([(file, 10) for file in files])
    done, stats = job(plan, sys.executable, "-c", script, *files, config=f"coherent_mounts: {mount.path}")
    assert stats["hits"] == 400
    assert 16 < int(done.stdout) < 300


def test_a_rewrite_within_one_whole_second_stamp_is_seen(job, tmp_path, manifest):
    need(os.geteuid() == 0 and os.path.exists("/dev/loop-control"), "root and loop devices")
    image, folder = tmp_path / "image", tmp_path / "seconds"
    run("truncate", "-s", "8M", image)
    run("mkfs.ext4", "-q", "-I", "128", image)
    folder.mkdir()
    run("mount", "-o", "loop", image, folder)
    try:
        file = folder / "file"
        script = f"while [ ! -e {tmp_path}/stop ]; do printf old 1<>{file}; sleep 0.05; done; printf new 1<>{file}"
        file.write_text("old")
        with subprocess.Popen(["sh", "-c", script]):
            reader = f"touch {tmp_path}/stop; sleep 0.5; cat {file}"
            done, stats = job(manifest([file]), "sh", "-c", reader)
        assert (done.stdout, stats["miss_reasons"]) == ("new", {"written too recently": 1})
        file.write_text("end")
        done, stats = job(manifest([file]), "cat", file)
        assert (done.stdout, stats["hits"]) == ("end", 1)  # it was copied a little later
    finally:
        run("umount", "--lazy", folder)


def test_a_tar_with_fixed_times_does_not_stand_for_files_unpacked_later(job, tmp_path):
    (tmp_path / "data").mkdir()
    for version in "12":
        (tmp_path / "label").write_text(version)
        run("tar", "-cf", f"v{version}.tar", "--mtime=@0", "label", cwd=tmp_path)
        run("tar", "-xf", f"v{version}.tar", "-C", "data", cwd=tmp_path)
    assert job(f"{tmp_path}/v1.tar={tmp_path}/data", "cat", tmp_path / "data/label")[0].stdout == "2"


@pytest.mark.parametrize("source", ["tar", "pack"])
def test_data_that_was_served_is_safe_from_a_purge_by_access_time(job, stager, manifest, tmp_path, source):
    file, plain, long_ago = tmp_path / "sample", tmp_path / "plain", time.time() - 90 * 86400
    for each in (file, plain):
        each.write_text("x")
        os.utime(each, (long_ago, long_ago))
    plain.read_text()
    if plain.stat().st_atime < time.time() - 86400:
        pytest.skip("this file system keeps no access times")
    time.sleep(0.05)
    if source == "tar":
        run("tar", "--atime-preserve=system", "-cf", "data.tar", "sample", cwd=tmp_path)
    else:
        run(sys.executable, "-c", PACK_WITHOUT_ACCESS, manifest([file]), tmp_path / "pack")
    assert file.stat().st_atime == pytest.approx(long_ago)
    _, stats = job(f"{tmp_path}/data.tar={tmp_path}" if source == "tar" else tmp_path / "pack", "cat", file)
    assert stats["files_from_pack"] == stats["hits"] == 1
    assert file.stat().st_atime > time.time() - 86400


# As if it had been packed long ago: setting the access time back would change the file's version.
PACK_WITHOUT_ACCESS = """
import os, sys
from stager.cli import main
os.O_NONBLOCK |= os.O_NOATIME
main(["pack", sys.argv[1], "-o", sys.argv[2]])
"""


def test_stores_through_a_mapping_that_was_dirty_at_the_copy_are_seen(job, tmp_path, manifest):
    file = tmp_path / "mapped"
    file.write_bytes(b"000")
    if run("stat", "-f", "-c", "%T", tmp_path).stdout.strip() == "tmpfs":
        pytest.skip("tmpfs does not stamp such stores")
    writer = "import mmap, os, sys; m = mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0); m[:] = b'old'; print(flush=True)"
    writer += f"; open('{tmp_path}/go').read(); m[:] = b'new'; m.close(); open('{tmp_path}/done', 'w')"
    run("mkfifo", tmp_path / "go", tmp_path / "done")
    with subprocess.Popen([sys.executable, "-c", writer, file], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        done, _ = job(manifest([file]), "sh", "-c", f"cat {file}; : >{tmp_path}/go; cat {tmp_path}/done {file}")
    assert done.stdout == "oldnew"


def test_many_outputs_unstage_no_input(job, dataset, manifest, tmp_path):
    """More changes than the set of a small budget has places for, before the copier has looked at anything."""
    data = dataset(300, 10)
    script = f"""if True:
        import stager, sys, time
        for number in range(5000):
            open(f"{tmp_path}/output{{number}}", "w").close()
        index = stager.client.resolver.job_index() if stager.resolve("") == "" else None
        while not index.has_table():
            time.sleep(0.01)
        for number in range(300):
            index.evict(number)
        index.begin_step()
        while index.agent.settled_generation != index.head.generation:
            time.sleep(0.01)
        for path in sys.argv[1:]:
            open(path).close()"""
    _, stats = job(manifest(data), sys.executable, "-c", script, *data, flags=("--budget", "3MB"))
    assert stats["hits"] == 300
