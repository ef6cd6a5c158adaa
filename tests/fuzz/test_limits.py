"""Input past a limit of docs/limits.md gets one line, from a process that may take 1 GB."""

import gzip
import io
import struct
import sys
import tarfile
import zipfile
import zlib

import numpy as np
import pytest

from stager.job.summary import Summary
from stager.profiles.lists import read_file_list
from stager.profiles.stored import DamagedTable, read_table
from stager.settings.remap import Remap
from stager.sources.objects import access
from stager.store.manifest import read_manifest
from stager.util import lines
from stager.util.errors import StagerError
from stager.util.limits import LimitError
from tests.fuzz import seeds
from tests.profiles import altered, logs
from tests.support.commands import run


def refusal(folder, *args, feed="true"):
    script = f'ulimit -v 1000000 -f 100000; {feed} | "$@"'
    result = run("bash", "-c", script, "-", sys.executable, "-m", "stager", *args, cwd=folder, check=False)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


def zeros(start, blocks):
    """A zlib stream of `start` and then that many times 16 MiB of zeros."""
    stream = zlib.compressobj(9)
    first, later = (stream.compress(data) + stream.flush(zlib.Z_FULL_FLUSH) for data in (start, bytes(2**24)))
    return first + later * blocks


def test_an_endless_list(tmp_path):
    assert "limit of 50,000,000 lines" in refusal(tmp_path, "plan", "/dev/stdin", feed="yes /a")


def test_a_manifest_of_too_many_lines(tmp_path):
    (tmp_path / "m").write_bytes(b"stager-manifest 1\n" + b"a\n" * 50_000_001)
    assert "m: over the limit of 50,000,000 lines" in refusal(tmp_path, "plan", "m")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_counting_loses_no_line(ending, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_FILES", 3001)
    paths = [f"/data/{number}" for number in range(3000)]
    (tmp_path / "m").write_text(ending.join(["stager-manifest 1", *paths]), newline="")
    assert [entry.path.decode() for entry in read_manifest(tmp_path / "m")] == paths
    script = "from stager.profiles.lists import *\n"
    script += "print(*map(bytes.decode, read_file_list('/dev/stdin', Remap([]))))"
    assert run(sys.executable, "-c", script, input=ending.join(paths)).stdout.split() == paths


def test_a_tilde_before_bytes_that_are_not_ascii(tmp_path):
    (tmp_path / "list").write_bytes(b"~\xff/a\n")
    assert read_file_list(str(tmp_path / "list"), Remap([]))[0].endswith(b"/~\xff/a")


def header(kind, size, data=b""):
    info = tarfile.TarInfo("h")
    info.type, info.size = kind, size
    return info.tobuf(tarfile.GNU_FORMAT) + data + bytes(-len(data) % 512)


@pytest.mark.parametrize(
    "content, cause",
    [
        (header(tarfile.XHDTYPE, 7 << 30), "bytes in a header"),
        (header(tarfile.GNUTYPE_LONGNAME, 1, b"a") * 5000, "headers for one member"),
        (header(tarfile.XHDTYPE, 500_000, b"1" * 500_000), "digits"),
        (header(tarfile.GNUTYPE_LONGNAME, 9000, b"a" * 9000) + header(tarfile.REGTYPE, 0), "characters in a name"),
        (header(tarfile.REGTYPE, -512), "not a tar"),
    ],
    ids=["huge", "chained", "digits", "name", "circle"],
)
def test_tar_headers(content, cause, tmp_path):
    (tmp_path / "a.tar").write_bytes(content + bytes(1024))
    assert cause in refusal(tmp_path, "pack", f"a.tar={tmp_path}/data", "-o", "pack")


@pytest.mark.parametrize("members, cause", [(0, "damaged"), (40_000_000, "damaged"), (2**40, "limit")])
def test_a_pack_index_that_inflates_to_4_gib(members, cause, tmp_path):
    (tmp_path / "index").write_bytes(b"stager-pack 1\n" + zeros(struct.pack("<QQQ", 0, members, 0), 256))
    script = "from stager.sources.packs.index import PackIndex; PackIndex.load('index')"
    result = run("prlimit", "--as=1000000000", sys.executable, "-c", script, cwd=tmp_path, check=False)
    assert cause in result.stderr.splitlines()[-1]


def test_a_zipped_file_that_is_no_darshan_log(tmp_path):
    logs.folder("quirks")
    (tmp_path / "x.darshan.gz").write_bytes(gzip.compress(b"a" * 2**24) * 256)
    assert "not a Darshan log" in refusal(tmp_path, "plan", "x.darshan.gz")


def test_darshan_names_that_inflate_to_4_gib(tmp_path):
    (tmp_path / "x.darshan").write_bytes(altered._with_region(logs.log("quirks").read_bytes(), 0, zeros(b"", 256)))
    assert "damaged" in refusal(tmp_path, "plan", "x.darshan")


def claiming(pattern, name, shape):
    """The fixture, with one array's header changed."""
    stored = io.BytesIO()
    with zipfile.ZipFile(min(seeds.FIXTURES.glob(pattern))) as old, zipfile.ZipFile(stored, "w") as new:
        for member in old.namelist():
            with new.open(member, "w") as file:
                if member == f"{name}.npy":
                    np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
                else:
                    file.write(old.read(member))
    return stored


@pytest.mark.parametrize("name", ["about", "paths", "files.size"])
def test_a_saved_recording_that_claims_a_huge_array(name, tmp_path):
    (tmp_path / "a.rec.npz").write_bytes(claiming("recording-1.rec.npz", name, (2**40,)).getvalue())
    assert "limit" in refusal(tmp_path, "plan", "a.rec.npz")


def test_a_history_table_that_claims_a_huge_array():
    with pytest.raises(DamagedTable):
        read_table(claiming("version-1.history/*/*.npz", "size", (2**40,)))


@pytest.mark.parametrize("content, cause", [(b" " * (9 << 20), "limit"), (b"[" * 10**5, "not a summary")], ids="ab")
def test_summaries(content, cause, tmp_path):
    (tmp_path / "summary").write_bytes(content)
    with pytest.raises(StagerError, match=cause):
        Summary.load(str(tmp_path / "summary"))


def test_object_listings(tmp_path, monkeypatch):
    for name in "abc":
        (tmp_path / name).touch()
    monkeypatch.setattr(access, "MAX_FILES", 2)
    with pytest.raises(LimitError, match="2 objects"):
        access.list_objects(f"file://{tmp_path}/".encode())
