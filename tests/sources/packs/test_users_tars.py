import io
import os
import shutil
import subprocess
import tarfile
import time

import pytest

import stager as api
from tests.sources.packs.conftest import contents, make_odd_files, rewrite


def tar_of(folder, *options):
    for path in folder.rglob("*"):
        os.utime(path, ns=(0, 1_700_000_000_123_456_789), follow_symlinks=False)
    time.sleep(0.02)  # a file stamped in the same tick as the tar may have changed after it
    subprocess.run(["tar", *options, "-cf", f"{folder}.tar", "-C", folder, "."], check=True)
    return f"{folder}.tar={folder}"


@pytest.mark.parametrize("form", ["gnu", "pax"])
def test_every_kind_of_member(job, tmp_path, form):
    folder = tmp_path / "a=b"
    files = make_odd_files(folder)
    (folder / "hard").hardlink_to(files[0])
    (folder / "soft").symlink_to(files[1].name)
    files += [folder / "hard", folder / "soft"]
    tar, before = tar_of(folder, "--sparse", f"--format={form}"), contents(files)
    done = job(tar, files)
    assert (done.contents, done.hits, done.staged_files, done.warnings) == (before, 12, 10, [])
    assert done.files_from_pack >= 9  # the symbolic link may come first, and is then copied from the source
    shutil.rmtree(folder)
    assert job(tar, files, "--check", "never", wait="none").contents == before


def test_a_change_within_the_tars_second_is_noticed(dataset, job, tmp_path):
    data = dataset(4)
    tar = tar_of(data.root)
    rewrite(data[0])
    rewrite(data[1])
    os.utime(data[1], ns=(0, 1_700_000_000_600_000_000))
    done = job(tar, data)
    assert (done.contents, done.files_from_pack) == (contents(data), 2)


def test_no_member_lands_outside(stager, job, tmp_path):
    with tarfile.open(tmp_path / "bad.tar", "w") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        for name in ("../" * 20 + f"{tmp_path}/escaped", f"{tmp_path}/escaped", "link/escaped"):
            info = tarfile.TarInfo(name)
            info.size = 2
            archive.addfile(info, io.BytesIO(b"hi"))
    tar, folder = f"{tmp_path}/bad.tar={tmp_path}/data", tmp_path / "data"
    assert stager("show", tar, "--paths").stdout.split() == [f"{folder}{tmp_path}/escaped", f"{folder}/link/escaped"]
    done = job(tar, [folder / "link/escaped"], "--check", "never")
    assert done.contents == [b"hi"]
    assert "would lie outside" in done.warnings[0]
    assert not list(tmp_path.rglob("escaped"))


def test_a_list_that_a_cleaner_thinned_out_is_made_again(dataset, job, tmp_path):
    data, env = dataset(4), {"XDG_CACHE_HOME": tmp_path / "lists"}
    tar = tar_of(data.root)
    job(tar, [], env=env)
    (index,) = tmp_path.glob("lists/stager/tars/*/index")
    index.unlink()
    done = job(tar, data, env=env)
    assert (done.files_from_pack, done.warnings) == (4, [])


def test_a_tar_that_is_cut_short(dataset, job):
    data = dataset()
    tar = tar_of(data.root)
    os.truncate(f"{data.root}.tar", 30_000)
    done = job(tar, data)
    assert done.contents == contents(data)
    assert 0 < done.files_from_pack < 7
    (warning,) = done.warnings
    assert "cut short" in warning


@pytest.mark.parametrize(
    ("option", "folder", "advice"), [("-z", "=data", "stager pack"), ("-z", "", "stager pack"), ("-S", "", "=FOLDER")]
)
def test_advice_on_archives_that_cannot_serve(stager, dataset, tmp_path, option, folder, advice):
    data = dataset(2)
    tar_of(data.root, option)
    done = stager("stage", f"{data.root}.tar{folder}", "--dest", tmp_path / "local", check=False)
    assert (done.returncode, advice in done.stderr) == (1, True)


def test_a_tar_serves_stage_and_the_resolver(stager, dataset, tmp_path):
    data = dataset(4)
    tar = tar_of(data.root)
    stager("stage", f"{data.root.name}.tar={data.root.name}/", "--dest", "local", cwd=tmp_path)
    assert api.Resolver(tar, tmp_path / "local").resolve(data[2]).is_relative_to(tmp_path / "local")


@pytest.mark.parametrize("ending", [b"", b"no tar" * 200])
def test_tars_that_were_joined_with_cat(dataset, job, tmp_path, ending):
    data = dataset(6)
    tar_of(data.root)
    parts = (data.names[:2], data.names[2:3], data.names[3:])
    tars = [subprocess.check_output(["tar", "-c", "-C", data.root, *names]) for names in parts]
    (tmp_path / "all.tar").write_bytes(b"".join(tars) + ending)
    done = job(f"{tmp_path}/all.tar={data.root}", data)
    assert (done.contents, done.files_from_pack, len(done.warnings)) == (contents(data), 6, bool(ending))
