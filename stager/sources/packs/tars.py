"""Listing a tar that the user already has. The list is a pack's manifest and index, and is kept for later jobs."""

import contextlib
import hashlib
import os
import posixpath
import shutil
import tarfile
import tempfile
from decimal import Decimal
from typing import BinaryIO, NamedTuple, cast

from stager.sources.packs.headers import members, open_tar
from stager.sources.packs.index import INDEX, Extents, PackIndex, checksum
from stager.store.bindings import TARRED, TARRED_LINK, Member
from stager.store.manifest import Entry, write_manifest
from stager.store.pack_names import PACK_MANIFEST, Tar, refuse_compressed
from stager.util.errors import StagerError, printable
from stager.util.limits import MAX_FILES, refuse_over
from stager.util.units import count

_SECOND = 10**9
_FLOAT_ERROR_NS = 1000  # Python's tarfile writes a time as a float
_READ_SIZE = 4 * 2**20
_LINK_DEPTH = 8
_MAX_NAME = 4096
_WARNINGS = "warnings"


class _File(NamedTuple):
    member: Member
    extents: Extents


def _times(info: tarfile.TarInfo, tar_mtime_ns: int) -> tuple[int, int]:
    """The earliest and the latest modification time that the member can stand for."""
    written = info.pax_headers.get("mtime", "")
    if "." in written:
        exact = int(min(max(Decimal(written), Decimal(-(2**63))), Decimal(2**63)) * _SECOND)
        return exact - _FLOAT_ERROR_NS, exact + _FLOAT_ERROR_NS
    start = int(info.mtime) * _SECOND
    # What changed in that same second, but after the tar was written, is not what the tar holds.
    return start, max(start, min(start + _SECOND, tar_mtime_ns) - 1)


def _as_file(info: tarfile.TarInfo, tar_mtime_ns: int) -> _File:
    extents: Extents = []
    if info.sparse is not None:
        extents = [extent for extent in cast(Extents, info.sparse) if extent[1]] or [(0, 0)]
    stored = sum(length for _, length in extents) if extents else info.size
    earliest, latest = _times(info, tar_mtime_ns)
    member = Member(info.offset_data, 0, info.size, (stored + 511) // 512, earliest, latest, kind=TARRED, links=1)
    return _File(member._replace(mode=info.mode & 0o7777, uid=info.uid % 2**32, gid=info.gid % 2**32), extents)


def _inside(name: str) -> str | None:
    """As tar itself has it: a leading slash is dropped, and a name with `..` is refused."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    return None if ".." in parts or "\0" in name else "/".join(parts)


def _seek_next_archive(file: BinaryIO) -> bool:
    """After `cat a.tar b.tar`, zeros lie between the two. tarfile's `ignore_zeros` would skip damage as well."""
    while block := file.read(tarfile.RECORDSIZE):
        if rest := len(block.lstrip(b"\0")):
            file.seek((file.tell() - rest) // tarfile.BLOCKSIZE * tarfile.BLOCKSIZE)
            return True
    return False


class _Listing:
    def __init__(self, tar: Tar) -> None:
        self.files: dict[str, _File] = {}
        self.warnings: list[str] = []
        self._links: dict[str, str] = {}
        self._refused: list[str] = []
        self.status = os.stat(tar.path)
        try:
            with open_tar(tar.path, _READ_SIZE) as archive:
                whole = self._add_all(archive, tar)
        except tarfile.TarError as error:
            raise StagerError(f"{tar.path}: not a tar ({error})") from None
        if not whole:
            self.warnings.append(
                f"{tar.path} is damaged or cut short after {count(len(self.files), 'file')}; "
                "the rest come from the source"
            )
        if self._refused:
            self.warnings.append(
                f"{tar.path}: left out {count(len(self._refused), 'member')} that would lie outside {tar.folder}, "
                f"such as {self._refused[0]}"
            )
        self._follow_links()

    def _add_all(self, archive: tarfile.TarFile, tar: Tar) -> bool:
        """Whether the tar ends as it should."""
        file, number = cast(BinaryIO, archive.fileobj), 0
        try:
            while True:
                for info in members(archive):
                    refuse_over(tar.path, number := number + 1, MAX_FILES, "members")
                    refuse_over(tar.path, max(len(info.name), len(info.linkname)), _MAX_NAME, "characters in a name")
                    self._add(info)
                file.seek(archive.offset)
                whole = file.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE)
                if not (whole and _seek_next_archive(file)):
                    return whole
                archive = tarfile.TarFile(fileobj=file, tarinfo=archive.tarinfo)
        except (tarfile.TarError, ValueError, ArithmeticError):
            return False

    def _add(self, info: tarfile.TarInfo) -> None:
        name = _inside(info.name)
        if name is None:
            self._refused.append(info.name)
        if not name:
            return
        found = self.files.get(_inside(info.linkname) or "") if info.islnk() else None
        self.files.pop(name, None)  # of two members with one name, the later counts
        self._links.pop(name, None)
        if info.isreg():
            found = _as_file(info, self.status.st_mtime_ns)
        elif info.issym():
            self._links[name] = posixpath.normpath(posixpath.join(posixpath.dirname(name), info.linkname))
        if found and self._is_plausible(found):
            self.files[name] = found

    def _is_plausible(self, found: _File) -> bool:
        member = found.member
        numbers = (member.size, member.mtime_ns, member.ctime_ns, *(n for extent in found.extents for n in extent))
        stored = sum(length for _, length in found.extents) if found.extents else member.size
        return all(abs(number) < 2**63 for number in numbers) and 0 <= stored <= self.status.st_size - member.offset

    def _follow_links(self) -> None:
        """The source's link may lead elsewhere by now, so these members serve only where there is no source."""
        for name, target in self._links.items():
            for _ in range(_LINK_DEPTH):
                target = self._links.get(target, target)
            if found := self.files.get(target):
                self.files[name] = found._replace(member=found.member._replace(kind=TARRED_LINK))


def _save(listing: _Listing, tar: Tar, folder: str) -> None:
    index, entries = PackIndex([listing.status.st_size]), []
    for name, (member, extents) in listing.files.items():
        entries.append(Entry(os.fsencode(f"{tar.folder.rstrip('/')}/{name}"), member.size))
        index.add(member._replace(path_checksum=checksum(entries[-1].path)), extents)
    parent, name = os.path.split(folder)
    os.makedirs(parent, 0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as draft:
        index.save(f"{draft}/{INDEX}")
        write_manifest(f"{draft}/{PACK_MANIFEST}", entries, f"the members of {tar.path}")
        with open(f"{draft}/{_WARNINGS}", "w", encoding="utf-8") as file:
            file.writelines(f"{printable(warning)}\n" for warning in listing.warnings)
        os.makedirs(folder, 0o700, exist_ok=True)
        for file_name in os.listdir(draft):  # another job that does the same writes the same
            os.replace(f"{draft}/{file_name}", f"{folder}/{file_name}")
    for other in os.listdir(parent):
        if other != name and other.startswith(name.partition("-")[0]):  # of the same tar before it changed
            shutil.rmtree(f"{parent}/{other}", ignore_errors=True)


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]


def _is_whole(folder: str) -> bool:
    """Cleaners and purges take old files and leave their folders."""
    return all(os.path.isfile(f"{folder}/{name}") for name in (INDEX, PACK_MANIFEST, _WARNINGS))


def list_tar(tar: Tar, spare_folder: str | None) -> str:
    """The folder that holds the tar's list. Making it takes one pass over the tar."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    name = f"{_digest(os.fsencode(repr(tuple(tar))))}-{_digest(tar.identity())}"
    folders = [f"{cache}/stager/tars/{name}", *([f"{spare_folder}/tars/{name}"] if spare_folder else [])]
    if found := next(filter(_is_whole, folders), None):
        return found
    refuse_compressed(tar.path)
    listing = _Listing(tar)
    for folder in folders[:-1]:
        with contextlib.suppress(OSError, StagerError):
            _save(listing, tar, folder)
            return folder
    _save(listing, tar, folders[-1])
    return folders[-1]


def warnings_of(folder: str) -> list[str]:
    with open(f"{folder}/{_WARNINGS}", encoding="utf-8") as file:
        return file.read().splitlines()
