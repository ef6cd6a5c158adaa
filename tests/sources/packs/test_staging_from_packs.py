import random
import shutil

import pytest

import stager as api
from stager.sources.packs import stands_alone
from tests.sources.packs.conftest import contents, make_odd_files, rewrite


@pytest.mark.parametrize(("check", "most_stats"), [("step", 1300), ("never", 40)])
def test_the_source_sees_a_few_long_reads(dataset, slowfs, pack, job, check, most_stats):
    data = dataset(600, 20_000)
    mount = slowfs(data, None)
    folder = pack(data.under(mount.path), mount.path / "pack")
    before = mount.counters()
    done = job(folder, data.under(mount.path), "--check", check)
    used = {name: value - before[name] for name, value in mount.counters().items()}
    assert (done.contents, done.hits) == (contents(data), 600)
    assert used["opens"] == 3  # the manifest, the index and the shard
    assert used["reads"] < 120
    assert used["stats"] < most_stats


def test_a_reader_gets_what_the_copier_has_not_reached(dataset, slowfs, pack, job, tmp_path):
    (tmp_path / "slow.yaml").write_text("opens_per_second: 1")
    data = dataset(300)
    order = random.Random(0).sample(range(300), 300)
    shared = data.under(slowfs(data).path)
    done = job(pack(shared), [shared[n] for n in order], wait="1", env={"STAGER_CONFIG": tmp_path / "slow.yaml"})
    assert done.contents == contents(data[n] for n in order)
    assert done.hits > 100  # the copier gets to one a second; a busy node may let some readers' waits run out


def test_odd_and_large_files(dataset, pack, job, tmp_path):
    files = [*make_odd_files(tmp_path / "odd"), *dataset(size=[400_000] * 12 + [5 * 2**20])]
    done = job(pack(files), files)
    assert (done.contents, done.files_from_pack) == (contents(files), len(files))


@pytest.mark.parametrize("keep_time", [False, True])
def test_a_file_that_changed_and_kept_its_size_comes_from_its_source(dataset, pack, job, keep_time):
    data = dataset()
    folder = pack(data)
    rewrite(data[3], keep_time)
    done = job(folder, data)
    assert (done.contents, done.files_from_pack, done.hits) == (contents(data), 19, 20)
    assert "1 file came from the source" in done.errors


def test_an_outdated_pack_is_not_read_and_the_job_is_told_why(dataset, slowfs, pack, job):
    data = dataset(400, 200_000)
    mount = slowfs(dataset(1), None)
    folder = pack(data, mount.path / "pack")
    for path in data:
        path.chmod(0o640)
    before = mount.counters()["read_bytes"]
    done = job(folder, data[:2])
    assert (done.contents, done.files_from_pack) == (contents(data[:2]), 0)
    assert "400 files came from the source" in done.errors
    assert "chmod" in done.errors
    assert mount.counters()["read_bytes"] - before < 400 * 200_000 / 2


@pytest.mark.parametrize("check", ["step", "never"])
def test_a_moved_pack_follows_its_data_to_another_path(dataset, pack, job, tmp_path, check):
    data = dataset(4)
    folder = pack(data).rename(tmp_path / "moved")
    there = data.under(data.root.rename(tmp_path / "other-mount"))
    if check == "step":
        rewrite(there[1], keep_time=True)
    done = job(folder, there, "--remap", f"{data.root}={there.root}", "--check", check)
    assert (done.contents, done.hits, done.warnings) == (contents(there), 4, [])
    assert done.files_from_pack == (3 if check == "step" else 4)
    assert not stands_alone(str(folder), [(str(data.root), str(there.root))])


@pytest.mark.parametrize("order", [[1, 2, 3], [1, 0, 2, 3]])
def test_a_manifest_that_was_edited_in_its_pack_costs_one_warning(dataset, manifest, pack, job, order):
    data = dataset(4)
    folder = pack(data)
    shutil.copy(manifest([data[n] for n in order]), folder / "manifest")
    done = job(folder, data, "--check", "never")
    (warning,) = done.warnings
    assert (done.contents, "no longer matches its index" in warning) == (contents(data), True)


@pytest.mark.parametrize("damage", ["flipped", "cut", "gone", "index"])
def test_damage_costs_one_warning(dataset, pack, job, damage):
    data = dataset()
    folder = pack(data)
    file = folder / ("index" if damage == "index" else "shard-00000.tar")
    whole = bytearray(file.read_bytes())
    for place in (len(whole) // 3, len(whole) * 2 // 3):
        whole[place] ^= 1
    file.unlink() if damage == "gone" else file.write_bytes(whole[:9000] if damage == "cut" else whole)
    done = job(folder, data)
    assert (done.contents, done.hits) == (contents(data), 20)
    assert done.files_from_pack == {"flipped": 18, "cut": 1}.get(damage, 0)
    (warning,) = done.warnings
    assert str(file) in warning


@pytest.mark.parametrize("check", ["step", "never"])
def test_the_job_sees_the_sources_attributes_and_its_own_writes(dataset, pack, job, tmp_path, check):
    data = dataset(2)
    (tmp_path / "alias").hardlink_to(data[0])
    script = """import os, sys
for status in os.stat(sys.argv[1]), os.fstat(os.open(sys.argv[1], os.O_RDONLY)):
    print(status.st_dev, status.st_ino, status.st_mode, status.st_mtime_ns)
with open(sys.argv[2], 'r+') as file: file.write('fresh')
print(open(sys.argv[1], 'rb').read(5))"""
    real = data[0].stat()
    done = job(pack(data), [data[0], tmp_path / "alias"], "--check", check, script=script)
    assert done.output.splitlines() == [f"{real.st_dev} {real.st_ino} {real.st_mode} {real.st_mtime_ns}"] * 2 + [
        "b'fresh'"
    ]
    assert done.hits == 1


def test_own_writes_are_seen_in_a_data_set_that_was_put_back(dataset, pack, job, tmp_path):
    data = dataset(2)
    folder = pack(data)
    shutil.copytree(data.root.rename(tmp_path / "old"), data.root)
    script = "import sys\nwith open(sys.argv[1], 'r+') as f: f.write('fresh')\nprint(open(sys.argv[1], 'rb').read(5))"
    done = job(folder, data, "--check", "never", script=script)
    assert (done.output, done.files_from_pack) == ("b'fresh'\n", 2)


def test_only_an_unchecked_pack_serves_without_its_source(dataset, pack, job):
    data = dataset()
    folder, before = pack(data), contents(data)
    shutil.rmtree(data.root)
    assert "FileNotFoundError" in job(folder, data, check=False).errors
    assert job(folder, data, "--check", "never", wait="none").contents == before
    script = """import os, sys
os.makedirs(os.path.dirname(sys.argv[1]))
with open(sys.argv[1], 'w') as file: file.write('fresh')
print(open(sys.argv[1]).read(), len(open(sys.argv[2], 'rb').read()))"""
    assert job(folder, data, "--check", "never", script=script).output == "fresh 4096\n"


def test_a_pack_serves_show_stage_and_the_resolver(stager, dataset, pack, tmp_path):
    data = dataset(4)
    folder = pack(data)
    assert stager("show", folder, "--paths").stdout.splitlines() == list(map(str, data))
    stager("stage", folder, "--dest", tmp_path / "local")
    copy = api.Resolver(folder, tmp_path / "local").resolve(data[2])
    assert copy.is_relative_to(tmp_path / "local")
    assert copy.read_bytes() == data[2].read_bytes()
