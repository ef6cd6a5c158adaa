"""Opening what was given as a manifest, which may be a pack or a user's tar."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from stager.settings.remap import Remap
from stager.sources.packs.index import INDEX, PackIndex, shard_name
from stager.store.manifest import Entry, read_manifest
from stager.store.pack_names import as_tar, manifest_file, refuse_compressed
from stager.util.errors import StagerError


class Pack(NamedTuple):
    name: str
    contents: PackIndex
    shards: list[str]
    tar_mtime_ns: int = 0  # a user's tar has no checksums, so it must stay as it was when it was listed


def _refuse_bare_archive(path: str) -> None:
    refuse_compressed(path)
    with open(path, "rb") as file:
        if file.read(262)[257:] == b"ustar":
            raise StagerError(f"{path} is a tar", f"name the folder that it stands for, as in {path}=FOLDER")


def read_plan(name: str, warn: Callable[[str], None], spare_folder: str | None = None) -> Iterator[Entry]:
    """As `read_manifest`. A tar's list is kept in the user's cache folder, or failing that in `spare_folder`."""
    if tar := as_tar(name):
        from stager.sources.packs.tars import list_tar, warnings_of

        name = list_tar(tar, spare_folder)
        for warning in warnings_of(name):
            warn(f"warning: {warning}")
    path = manifest_file(name)
    try:
        return read_manifest(path)
    except StagerError:
        folder = os.path.expanduser(name)
        if os.path.isdir(folder) and os.access(folder, os.X_OK) and not os.path.exists(path):
            hint = "`stager pack` makes or finishes one"
            raise StagerError(f"{name}: a folder, but not a finished pack", hint) from None
        if os.path.isfile(path) and os.access(path, os.R_OK):
            _refuse_bare_archive(path)
        raise


def open_pack(name: str, spare_folder: str | None = None) -> Pack | None:
    """None for a plain manifest."""
    if tar := as_tar(name):
        from stager.sources.packs.tars import list_tar

        mtime_ns = os.stat(tar.path).st_mtime_ns
        return Pack(tar.path, PackIndex.load(f"{list_tar(tar, spare_folder)}/{INDEX}"), [tar.path], mtime_ns or -1)
    if not os.path.isdir(folder := os.path.abspath(os.path.expanduser(name))):
        return None
    index = PackIndex.load(f"{folder}/{INDEX}")
    return Pack(folder, index, [f"{folder}/{shard_name(number)}" for number in range(len(index.shard_sizes))])


def _moved(path: bytes, remap: Sequence[tuple[str, str]]) -> bytes:
    return Remap(remap).apply([path])[0] if remap else path


def top_folder(name: str, remap: Sequence[tuple[str, str]]) -> bytes:
    """A folder that very likely holds the planned files, found without reading the whole plan."""
    if tar := as_tar(name):
        return _moved(os.fsencode(tar.folder), remap)
    with contextlib.suppress(StagerError, StopIteration):
        if os.path.isfile(path := manifest_file(name)):  # a pipe can be read only once
            first = _moved(next(read_manifest(path)).path, remap)
            return b"/".join(os.path.dirname(first).split(b"/")[:3])
    return b""


def stands_alone(name: str, remap: Sequence[tuple[str, str]]) -> bool:
    """Whether this is a pack or tar whose source is gone, so that a job has nothing to fall back on."""
    with contextlib.suppress(StagerError, OSError, StopIteration):
        if tar := as_tar(name):
            import tarfile

            from stager.sources.packs.headers import members, open_tar

            with contextlib.suppress(tarfile.TarError), open_tar(tar.path) as archive:
                first = next(member.name for member in members(archive) if member.isreg())
                return not os.path.exists(_moved(os.fsencode(f"{tar.folder}/{first}"), remap))
        elif os.path.isdir(os.path.expanduser(name)):
            return not os.path.exists(_moved(next(read_manifest(manifest_file(name))).path, remap))
    return False
