"""A pack's index: where each file of its manifest lies, and what it was like. See docs/formats.md."""

import contextlib
import os
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from stager.store.bindings import MEMBER, Member
from stager.store.index import library
from stager.util.atomic import open_draft
from stager.util.audience import OWNER
from stager.util.errors import StagerError, refuse_newer
from stager.util.limits import MAX_FILES, refuse_over

VERSION = 1
INDEX = "index"
MAX_EXTENTS = 20_000_000
EXTENT = struct.Struct("<qq")

_COUNTS = struct.Struct("<QQQ")

Extents = list[tuple[int, int]]  # a sparse file's data, as offsets and lengths


def shard_name(number: int) -> str:
    return f"shard-{number:05d}.tar"


@contextlib.contextmanager
def writing_part(path: str, audience: int, buffering: int = -1) -> Iterator[BinaryIO]:
    """One file of a pack, which appears whole. The draft has a fixed name, so the next run takes up a killed one's."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(f"{path}.part")
    with open_draft(f"{path}.part", path, audience, buffering) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    os.replace(f"{path}.part", path)


def checksum(data: bytes, so_far: int = 0) -> int:
    return int(library().pack_checksum(so_far, data, len(data)))


@dataclass
class PackIndex:
    shard_sizes: list[int] = field(default_factory=list)
    members: bytearray = field(default_factory=bytearray)
    extents: bytearray = field(default_factory=bytearray)

    def __len__(self) -> int:
        return len(self.members) // MEMBER.size

    def __getitem__(self, number: int) -> Member:
        return Member(*MEMBER.unpack_from(self.members, number * MEMBER.size))

    def __iter__(self) -> Iterator[Member]:
        return map(Member._make, MEMBER.iter_unpack(self.members))

    def extents_of(self, member: Member) -> Extents:
        start = member.first_extent * EXTENT.size
        return list(EXTENT.iter_unpack(self.extents[start : start + member.extent_count * EXTENT.size]))

    def add(self, member: Member, extents: Iterable[tuple[int, int]] = ()) -> None:
        first = len(self.extents) // EXTENT.size
        self.extents += b"".join(EXTENT.pack(*extent) for extent in extents)
        number = len(self.extents) // EXTENT.size - first
        self.members += MEMBER.pack(*member._replace(first_extent=first if number else 0, extent_count=number))

    def move(self, number: int, old_path: bytes, new_path: bytes) -> None:
        if (member := self[number]).path_checksum == checksum(old_path):
            MEMBER.pack_into(self.members, number * MEMBER.size, *member._replace(path_checksum=checksum(new_path)))

    def save(self, path: str, audience: int = OWNER) -> None:
        counts = _COUNTS.pack(len(self.shard_sizes), len(self), len(self.extents) // EXTENT.size)
        sizes = struct.pack(f"<{len(self.shard_sizes)}q", *self.shard_sizes)
        with writing_part(path, audience) as file:
            file.write(b"stager-pack %d\n" % VERSION + zlib.compress(counts + sizes + self.members + self.extents))

    @classmethod
    def load(cls, path: str) -> "PackIndex":
        with open(path, "rb") as file:
            version = re.fullmatch(rb"stager-pack (\d{1,9})\n", file.readline(32))
            if version:
                refuse_newer(path, "pack", int(version[1]), VERSION)
                with contextlib.suppress(zlib.error):
                    return cls._read(path, _Inflater(file))
        raise StagerError(f"{path}: the pack's index is damaged", "run `stager pack` again")

    @classmethod
    def _read(cls, path: str, body: "_Inflater") -> "PackIndex":
        shards, members, extents = _COUNTS.unpack(body.read(_COUNTS.size))
        refuse_over(path, members, MAX_FILES, "files")
        refuse_over(path, extents, MAX_EXTENTS, "extents of sparse files")
        # Each member holds its path's checksum, which does not compress.
        if members > os.fstat(body.file.fileno()).st_size or shards > members + 1:
            raise zlib.error
        sizes = list(struct.unpack(f"<{shards}q", body.read(8 * shards)))
        index = cls(sizes, body.read(members * MEMBER.size), body.read(extents * EXTENT.size))
        if body.take(1) or not body.stream.eof:
            raise zlib.error
        return index


class _Inflater:
    """Inflates no more than is asked for."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.stream = file, zlib.decompressobj()

    def take(self, most: int) -> bytes:
        while not self.stream.eof:
            compressed = self.stream.unconsumed_tail or self.file.read(1 << 16)
            if (piece := self.stream.decompress(compressed, most)) or not compressed:
                return piece
        return b""

    def read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (piece := self.take(size - len(data))):
                raise zlib.error
            data += piece
        return data
