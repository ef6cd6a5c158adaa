import os
import signal
import subprocess
import sys
import time

from stager import Resolver
from tests.support.commands import UNPRIVILEGED, run


def copies(dest):
    return {path for path in dest.glob("*/files/**/*") if path.is_file()}


def allocated(folder):
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))


def test_copies_are_whole_private_and_read_only(stager, dataset, manifest, dest):
    data = dataset(size=[0, 1, 4096, 3_000_000])
    plan = manifest(data)
    stager("stage", plan, "--dest", dest)
    for source in data:
        copy = Resolver(plan, dest).resolve(source)
        assert copy.is_relative_to(dest) and str(copy).endswith(str(source))
        assert copy.read_bytes() == source.read_bytes()
        assert copy.stat().st_mode & 0o777 == 0o400
        assert copy.stat().st_mtime_ns == source.stat().st_mtime_ns
    assert [folder.stat().st_mode & 0o777 for folder in dest.iterdir()] == [0o700]


def test_a_rerun_opens_only_what_changed(stager, dataset, manifest, dest, slowfs):
    data = dataset(30)
    mount = slowfs(data, None)
    plan = manifest(data.under(mount.path))
    stager("stage", plan, "--dest", dest)
    data[3].write_bytes(bytes(4096))  # behind the mount's back, as another node would
    before = mount.counters()["opens"]
    stager("stage", plan, "--dest", dest)
    assert mount.counters()["opens"] - before == 1
    assert Resolver(plan, dest).resolve(data.under(mount.path)[3]).read_bytes() == bytes(4096)


def test_resumes_after_being_killed(stager, dataset, manifest, dest, slowfs, wait_until):
    data = dataset(120)
    mount = slowfs(data, "hdd")
    plan = manifest(data.under(mount.path))
    first = subprocess.Popen([sys.executable, "-m", "stager", "stage", plan, "--dest", dest])
    wait_until(lambda: len(copies(dest)) > 10)
    first.send_signal(signal.SIGKILL)
    first.wait()
    done, before = len(copies(dest)), mount.counters()["opens"]
    assert done < 120
    stager("stage", plan, "--dest", dest)
    assert sorted(path.read_bytes() for path in copies(dest)) == sorted(path.read_bytes() for path in data)
    assert mount.counters()["opens"] - before < 120 - 5
    assert not list(dest.glob("*/incoming/*"))


def test_sparse_files_stay_sparse_even_if_the_source_reports_no_holes(stager, tmp_path, manifest, dest, slowfs):
    (tmp_path / "data").mkdir()
    with open(tmp_path / "data/sparse", "wb") as file:
        file.write(b"start")
        file.seek(20_000_000)
        file.write(b"middle")
        file.truncate(40_000_000)
    sources = [tmp_path / "data/sparse", slowfs(tmp_path / "data", None).path / "sparse"]
    plan = manifest(sources)
    stager("stage", plan, "--dest", dest, "--budget", "1MB")
    for source in sources:
        copy = Resolver(plan, dest).resolve(source)
        assert copy != source and copy.read_bytes() == sources[0].read_bytes()
        assert copy.stat().st_blocks * 512 <= 16384


def test_names_what_it_could_not_copy_and_never_opens_a_fifo(stager, dataset, manifest, dest, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    writer = subprocess.Popen(["sh", "-c", 'echo opened >"$0"', tmp_path / "fifo"])
    odd = [tmp_path / "fifo", tmp_path / "gone", tmp_path, "/dev/zero", "/proc/uptime"]
    result = stager("stage", manifest([*dataset(3), *((path, 1) for path in odd)]), "--dest", dest, check=False)
    assert result.returncode == 1 and len(copies(dest)) == 3
    assert f"{tmp_path}/gone: No such file" in result.stderr
    assert result.stderr.count("not a regular file") == 4
    assert (tmp_path / "fifo").read_text() == "opened\n"  # the writer was still waiting for its first reader
    writer.wait()


def test_the_budget_counts_blocks_folders_and_the_index(stager, dataset, manifest, dest):
    plan = manifest(dataset(400, 5000))
    result = stager("stage", plan, "--dest", dest, "--budget", "1MB")
    assert 800_000 < allocated(dest) <= 1_000_000
    assert "no room" in result.stderr
    stager("stage", plan, "--dest", dest, "--budget", "10MB")
    assert len(copies(dest)) == 400


def test_copies_in_flight_leave_room_for_their_folders(stager, slowfs, manifest, dest, tmp_path):
    names = [f"{number}/views/front.jpg" for number in range(60)]
    for name in names:
        (tmp_path / "samples" / name).parent.mkdir(parents=True)
        (tmp_path / "samples" / name).write_bytes(b"x" * 20_000)
    mount = slowfs(tmp_path / "samples", "busy-pfs")
    stager("stage", manifest([(mount.path / name, 20_000) for name in names]), "--dest", dest, "--budget", "1MB")
    assert 850_000 < allocated(dest) <= 1_000_000
    assert mount.counters()["opens"] == len(copies(dest))


def test_a_file_listed_twice_is_copied_once(stager, dataset, manifest, dest):
    data = dataset(3)
    assert "3 of 3 files" in stager("stage", manifest([*data, *data]), "--dest", dest).stderr


def test_a_bad_manifest_leaves_nothing(stager, tmp_path, dest):
    (tmp_path / "plan").write_text("stager-manifest 1\n12 /a\nlots /b\n")
    result = stager("stage", tmp_path / "plan", "--dest", dest, check=False)
    assert result.returncode == 1 and "plan, line 3" in result.stderr
    assert not list(dest.iterdir())


def test_caps_hold_the_copier_back(stager, dataset, manifest, tmp_path):
    """Only lower bounds on time, which no slow machine can break."""
    plan = manifest(dataset(30, 50_000))
    for number, cap in enumerate(("opens_per_second: 20", "bytes_per_second: 1MB")):
        (tmp_path / "config.yaml").write_text(cap)
        started = time.monotonic()
        stager("stage", plan, "--dest", tmp_path / str(number), env={"STAGER_CONFIG": tmp_path / "config.yaml"})
        assert time.monotonic() - started > 1.3


def test_shows_progress_on_a_terminal(dataset, manifest, dest, slowfs):
    data = dataset(60)
    plan = manifest(data.under(slowfs(data, "hdd").path))
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "stager", "stage", plan, "--dest", dest]
    subprocess.run(command, stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"})
    assert b"staging" in (shown := os.read(screen, 65536)) and b"/60" in shown


def test_a_destination_that_cannot_be_made_is_a_failure(stager, dataset, manifest):
    data = dataset(1)
    result = stager("stage", manifest(data), "--dest", data[0] / "scratch", check=False)
    assert result.returncode == 1 and f"{data[0]}/scratch" in result.stderr


def test_a_file_that_may_not_be_read_is_a_failure(dataset, manifest, dest):
    data = dataset(3)
    data[1].chmod(0)
    result = run(*UNPRIVILEGED, sys.executable, "-m", "stager", "stage", manifest(data), "--dest", dest, check=False)
    assert result.returncode == 1 and f"{data[1]}: Permission denied" in result.stderr
    assert len(copies(dest)) == 2
