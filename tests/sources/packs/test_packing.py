"""`stager pack` itself."""

import os
import subprocess
import sys

import pytest

from stager.sources.packs import packing
from stager.sources.packs.index import checksum
from stager.util.errors import StagerError
from tests.sources.packs.conftest import contents, make_odd_files, rewrite
from tests.support.commands import UNPRIVILEGED, run


@pytest.fixture
def in_small_shards(monkeypatch):
    monkeypatch.setattr(packing, "SHARD_BYTES", 1024)  # four files of 4096 bytes in each
    return lambda manifest, folder, progress=lambda *_: None: packing.make_pack(str(manifest), str(folder), progress)


def test_tar_unpacks_the_shards(pack, tmp_path):
    files = make_odd_files(tmp_path / "odd")
    (tmp_path / "out").mkdir()
    (shard,) = pack(files).glob("*.tar")
    subprocess.run(["tar", "-xf", shard, "-C", tmp_path / "out"], check=True)
    assert contents(tmp_path / "out" / path.relative_to("/") for path in files) == contents(files)
    assert shard.stat().st_size < 2**17  # without the holes


def test_the_checksum_is_crc32c():
    assert checksum(b"123456789") == checksum(b"6789", checksum(b"12345")) == 0xE3069283


def test_packing_resumes_and_rewrites_only_what_is_wrong(in_small_shards, dataset, manifest, job, tmp_path):
    data, folder = dataset(20), tmp_path / "pack"
    plan = manifest(data)

    def interrupt(done, total):
        if done == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        in_small_shards(plan, folder, interrupt)
    assert "not a finished pack" in job(folder, data).warnings[0]
    assert in_small_shards(plan, folder).shards_written == 3
    assert in_small_shards(plan, folder).shards_written == 0

    rewrite(data[0])
    rewrite(folder / "shard-00003.tar")
    assert in_small_shards(plan, folder).shards_written == 2
    done = job(folder, data)
    assert (done.contents, done.files_from_pack, done.warnings) == (contents(data), 20, [])

    in_small_shards(manifest(data[:6]), folder)
    assert len(list(folder.glob("shard-*"))) == 2


def test_a_missing_file_is_named_and_the_rest_packed(stager, dataset, manifest, job, tmp_path):
    data = dataset(3)
    done = stager("pack", manifest([*data, (tmp_path / "gone", 1)]), "-o", tmp_path / "pack", check=False)
    assert done.returncode == 1
    assert "gone: No such file" in done.stderr
    (tmp_path / "gone").write_bytes(b"here")
    assert job(tmp_path / "pack", [*data, tmp_path / "gone"]).hits == 4


def test_packing_again_keeps_a_file_that_only_the_pack_holds(stager, dataset, pack):
    data = dataset(3)
    folder = pack(data)
    before = (folder / "shard-00000.tar").read_bytes()
    data[1].unlink()
    assert "would lose it" in stager("pack", folder, "-o", folder, check=False).stderr
    assert (folder / "shard-00000.tar").read_bytes() == before


def test_such_a_file_is_kept_when_it_would_change_shards(in_small_shards, dataset, manifest, tmp_path):
    data, folder = dataset(9), tmp_path / "pack"
    in_small_shards(manifest(data[1:]), folder)
    before = contents(sorted(folder.glob("*.tar")))
    data[4].unlink()
    with pytest.raises(StagerError, match="would lose it"):
        in_small_shards(manifest([(path, 4096) for path in data]), folder)
    assert contents(sorted(folder.glob("*.tar"))) == before


def test_a_folder_of_other_things_is_refused(stager, dataset, manifest):
    data = dataset(3)
    done = stager("pack", manifest(data), "-o", data.root, check=False)
    assert (done.returncode, "not a pack" in done.stderr) == (1, True)
    assert sorted(os.listdir(data.root)) == ["class0", "class1", "class2"]


def test_a_shard_is_as_private_as_its_files(stager, dataset, manifest, public_folder):
    data, folder = dataset(3, root=public_folder() / "data"), public_folder()
    for mode, name, expected in ((0o644, "open", 0o644), (0o600, "private", 0o600)):
        data[1].chmod(mode)
        stager("pack", manifest(data), "-o", folder / name, umask=0o022)
        assert (folder / name / "shard-00000.tar").stat().st_mode & 0o777 == expected


@pytest.mark.parametrize("purged", [[], ["index", "manifest", ".stager-pack/shard-00000.tar"]])
def test_files_that_left_the_list_and_the_source_are_rescued(stager, manifest, pack, tmp_path, purged):
    kept, *gone = files = make_odd_files(tmp_path / "odd")
    folder, before = pack(files), contents(gone)
    for path in (*gone, *(folder / name for name in purged)):
        path.unlink()
    assert "last copy of 9 files" in stager("pack", manifest([kept]), "-o", folder).stderr
    assert "warning" not in stager("pack", manifest([kept]), "-o", folder).stderr
    (rescued,) = folder.glob("rescued-*")
    assert rescued.stat().st_mode & 0o777 == 0o600
    (tmp_path / "out").mkdir()
    subprocess.run(["tar", "-xf", rescued, "-C", tmp_path / "out"], check=True)
    assert contents(tmp_path / "out" / path.relative_to("/") for path in gone) == before


def test_of_a_dropped_shard_only_the_last_copies_are_rescued(in_small_shards, dataset, manifest, tmp_path):
    data, folder = dataset(8), tmp_path / "pack"
    in_small_shards(manifest(data), folder)
    data[6].unlink()
    assert in_small_shards(manifest(data[:4]), folder).shards_written == 0
    (rescued,) = folder.glob("rescued-*")
    assert run("tar", "-tf", rescued).stdout.split() == [str(data[6].relative_to("/"))]


def test_a_file_that_can_no_longer_be_read_stays_in_the_pack(dataset, pack):
    data = dataset(3)
    folder = pack(data)
    before = (folder / "shard-00000.tar").read_bytes()
    data[1].chmod(0)
    done = run(*UNPRIVILEGED, sys.executable, "-m", "stager", "pack", folder, "-o", folder, check=False)
    assert "would lose it" in done.stderr
    assert (folder / "shard-00000.tar").read_bytes() == before
