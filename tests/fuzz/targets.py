"""Each parser with its seeds. Whatever the bytes, it must give a result or a StagerError."""

import contextlib
import io
import zipfile
import zlib
from collections.abc import Callable
from typing import NamedTuple

from stager.recording import read_recording
from stager.sources.packs.index import PackIndex
from stager.store.manifest import read_manifest, write_manifest
from stager.util.errors import StagerError
from tests.support import CHECKOUT

FIXTURES = CHECKOUT / "tests/formats"


def manifest(data, folder):
    (folder / "in").write_bytes(data)
    entries = list(read_manifest(folder / "in"))
    write_manifest(folder / "out", entries)
    assert list(read_manifest(folder / "out")) == entries


def recording(data, folder, name="in.rec"):
    (folder / name).write_bytes(data)
    read = read_recording(folder / name)
    assert (read.files["path"] < len(read.paths)).all() and (read.calls["file"] < len(read.files)).all()


def saved_recording(data, folder):
    recording(data, folder, "in.rec.npz")


def pack_index(data, folder):
    """The input is the index before compression, which would turn nearly every change away."""
    title, _, body = data.partition(b"\n")
    (folder / "index").write_bytes(title + b"\n" + zlib.compress(body, 0))
    index = PackIndex.load(str(folder / "index"))
    for member in index:
        index.extents_of(member)


def _inflated_pack_index():
    title, _, body = (FIXTURES / "version-1.pack/index").read_bytes().partition(b"\n")
    return title + b"\n" + zlib.decompress(body)


def _inflated_recording():
    stored = io.BytesIO()
    with zipfile.ZipFile(FIXTURES / "recording-1.rec.npz") as old, zipfile.ZipFile(stored, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    return stored.getvalue()


class Target(NamedTuple):
    parse: Callable
    seed: Callable[[], bytes]

    def attempt(self, data, folder):
        with contextlib.suppress(StagerError):
            self.parse(data, folder)


TARGETS = {
    "manifest": Target(manifest, (FIXTURES / "version-1.manifest").read_bytes),
    "recording": Target(recording, (FIXTURES / "recording-1.rec").read_bytes),
    "saved-recording": Target(saved_recording, _inflated_recording),
    "pack-index": Target(pack_index, _inflated_pack_index),
}
