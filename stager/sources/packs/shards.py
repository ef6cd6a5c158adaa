"""Writing one shard: a plain tar, and an index of its own from which the pack's is put together."""

import contextlib
import errno
import os
import stat
import tarfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import BinaryIO, NamedTuple

from stager.sources.packs.index import Extents, PackIndex, checksum, writing_part
from stager.store.bindings import PACKED, Member
from stager.store.version import FileVersion, same_version, unsettled_seconds
from stager.util.audience import OWNER, Audiences
from stager.util.errors import StagerError, describe
from stager.util.paths import is_url

_READ_SIZE = 4 * 2**20  # smaller files are read ahead, side by side
_FILES_AHEAD = 48
_SECOND = 10**9
CHANGED = "it changed while it was packed"


class Source(NamedTuple):
    """A file as it was found, before any was read."""

    path: bytes
    member: Member
    problem: str = ""
    audience: int = OWNER


def _as_member(status: os.stat_result) -> Member:
    member = Member(0, status.st_ino, status.st_size, status.st_blocks, status.st_mtime_ns, status.st_ctime_ns)
    return member._replace(mode=status.st_mode & 0o7777, uid=status.st_uid, gid=status.st_gid, links=status.st_nlink)


def _version(member: Member) -> FileVersion:
    return FileVersion(member.inode, member.size, member.mtime_ns, member.ctime_ns)


def is_same_file(one: Member, other: Member) -> bool:
    return same_version(_version(one), _version(other))


class Surveyor:
    def __init__(self, top: bytes = b"") -> None:
        self._folders: dict[bytes, os.stat_result] = {}
        self._audiences = Audiences(top)

    def _folder(self, path: bytes) -> os.stat_result:
        if path not in self._folders:
            status = os.stat(path)
            time.sleep(unsettled_seconds(FileVersion(ctime_ns=status.st_ctime_ns), path, status.st_dev))
            self._folders[path] = status
        return self._folders[path]

    def __call__(self, path: bytes) -> Source:
        unpacked = Member(path_checksum=checksum(path))
        if is_url(path):
            return Source(path, unpacked, "only files can be packed")
        try:
            folder = self._folder(os.path.dirname(path))
            status = os.lstat(path)
            audience = self._audiences.of_file(path, status)
            stamp = (folder.st_ino ^ folder.st_ctime_ns) % 2**64 if folder.st_dev == status.st_dev else 0
            if stat.S_ISLNK(status.st_mode):
                status, stamp = os.stat(path), 0
        except OSError as error:
            return Source(
                path, unpacked, error.strerror or describe(error), self._audiences.of_folder(os.path.dirname(path))
            )
        if not stat.S_ISREG(status.st_mode):
            return Source(path, unpacked, "not a regular file", audience)
        member = _as_member(status)._replace(kind=PACKED, folder_stamp=stamp, path_checksum=unpacked.path_checksum)
        return Source(path, member, audience=audience)


def _find_extents(descriptor: int, member: Member) -> Extents:
    """Empty for a file without holes."""
    extents, end = [], 0
    if member.blocks * 512 + 4096 > member.size:
        return []
    try:
        while end < member.size:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
            end = os.lseek(descriptor, start, os.SEEK_HOLE)
            extents.append((start, end - start))
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
    return [] if extents == [(0, member.size)] else [*extents, (member.size, 0)]


def _blocks(descriptor: int, start: int, length: int) -> Iterator[bytes]:
    while length and (block := os.pread(descriptor, min(length, _READ_SIZE), start)):
        yield block
        start, length = start + len(block), length - len(block)


def _read(source: Source) -> Iterator[Extents | bytes]:
    """The extents, and then the data."""
    try:
        with open(os.open(source.path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            time.sleep(unsettled_seconds(_version(source.member), source.path, os.fstat(file.fileno()).st_dev))
            extents = _find_extents(file.fileno(), source.member)
            yield extents
            missing = 0
            for start, length in extents or [(0, source.member.size)]:
                missing += length
                for block in _blocks(file.fileno(), start, length):
                    missing -= len(block)
                    yield block
            if missing or not is_same_file(source.member, _as_member(os.fstat(file.fileno()))):
                raise StagerError(CHANGED)
    except OSError as error:  # told apart from a failure to write the shard
        raise StagerError(error.strerror or describe(error)) from None


def _header(source: Source, extents: Extents) -> bytes:
    member, name = source.member, os.fsdecode(source.path).lstrip("/")
    info = tarfile.TarInfo(name)
    info.size, info.mtime, info.mode = member.size, member.mtime_ns // _SECOND, member.mode
    info.uid, info.gid = member.uid, member.gid
    if not extents:
        with contextlib.suppress(ValueError):  # the shorter form, where the name and numbers fit in it
            return info.tobuf(tarfile.USTAR_FORMAT)
        return info.tobuf(tarfile.GNU_FORMAT)
    layout = b"%d\n" % len(extents) + b"".join(b"%d\n%d\n" % extent for extent in extents)
    layout += bytes(-len(layout) % tarfile.BLOCKSIZE)
    sparse = {"major": "1", "minor": "0", "name": name, "realsize": str(member.size)}
    info.pax_headers = {f"GNU.sparse.{key}": value for key, value in sparse.items()}
    info.name, info.size = "GNUSparseFile.0/data", len(layout) + sum(length for _, length in extents)
    return info.tobuf(tarfile.PAX_FORMAT) + layout


def _append(shard: BinaryIO, source: Source, parts: Iterator[Extents | bytes]) -> tuple[Member, Extents]:
    offset, total, extents = 0, 0, Extents()
    for part in parts:
        if isinstance(part, bytes):
            total = checksum(part, total)
            shard.write(part)
        else:
            extents = part
            shard.write(_header(source, extents))
            offset = shard.tell()
    shard.write(bytes(-shard.tell() % tarfile.BLOCKSIZE))
    return source.member._replace(offset=offset, checksum=total), extents


def _read_ahead(sources: Sequence[Source], threads: Executor) -> Iterator[Iterator[Extents | bytes]]:
    def results(future: Future[list[Extents | bytes]]) -> Iterator[Extents | bytes]:
        yield from future.result()

    ahead: deque[Iterator[Extents | bytes]] = deque()
    for source in sources:
        small = not source.problem and source.member.size <= _READ_SIZE
        ahead.append(results(threads.submit(list, _read(source))) if small else _read(source))
        if len(ahead) > _FILES_AHEAD:
            yield ahead.popleft()
    yield from ahead


def write_shard(
    path: str, sources: Sequence[Source], audience: int, threads: Executor, done: Callable[[Source, str], None]
) -> PackIndex:
    """`done` is called with each file, and with the reason if it was left out."""
    index = PackIndex()
    with writing_part(path, audience, _READ_SIZE) as shard:
        for source, parts in zip(sources, _read_ahead(sources, threads), strict=True):
            start, problem = shard.tell(), source.problem
            try:
                index.add(*((source.member, ()) if problem else _append(shard, source, parts)))
            except StagerError as error:
                shard.truncate(shard.seek(start))
                index.add(Member(path_checksum=source.member.path_checksum))
                problem = error.message
            done(source, problem)
        shard.write(bytes(2 * tarfile.BLOCKSIZE))
        index.shard_sizes.append(shard.tell())
    return index


def is_intact(path: str, index: PackIndex) -> bool:
    try:
        with open(path, "rb", buffering=_READ_SIZE) as shard:
            if os.fstat(shard.fileno()).st_size != index.shard_sizes[0]:
                return False
            for member in index:
                left = sum(length for _, length in index.extents_of(member) or [(0, member.size)])
                total = 0
                shard.seek(member.offset if left else shard.tell())
                while left and (block := shard.read(min(left, _READ_SIZE))):
                    total, left = checksum(block, total), left - len(block)
                if total != member.checksum:
                    return False
    except OSError:
        return False
    return True
