"""Copying one finished file to shared storage."""

import contextlib
import errno
import os
import stat
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from stager.transfer.bandwidth import Bandwidth
from stager.transfer.outputs.snapshot import Item

_BLOCK = 2**20
MOST_RESTLESS_BYTES = 16 * 10**6  # a file up to this size counts as open while it changes faster than it is read

Block = tuple[int, bytes]  # with its offset


class Superseded(Exception):
    """The job has changed or removed the file since the snapshot."""


class Rewritten(Superseded):
    """Its name now has other contents."""


def set_attributes(path: str, item: Item) -> None:
    if not item.target:
        os.chmod(path, stat.S_IMODE(item.mode))
    os.utime(path, ns=(item.mtime_ns, item.mtime_ns), follow_symlinks=False)


def read_blocks(descriptor: int, item: Item, start: int = 0, is_log: bool = False) -> Iterator[Block]:
    """Leaves out holes, and raises as soon as the file is no longer `item`. A log may have grown."""

    def require_unchanged() -> os.stat_result:
        now = Item.of(status := os.fstat(descriptor))
        unlinked = not status.st_nlink and now._replace(ctime_ns=item.ctime_ns) == item
        if not (now == item or unlinked or (is_log and now.inode == item.inode and now.size >= item.size)):
            raise Superseded if now.mtime_ns == item.mtime_ns else Rewritten
        return status

    is_sparse = require_unchanged().st_blocks * 512 < item.size - _BLOCK
    while start < item.size:
        if is_sparse:
            start = min(_next_data(descriptor, start), item.size - 1)  # the last byte gives the copy its size
        if not (block := os.pread(descriptor, min(item.size - start, _BLOCK), start)):
            raise Rewritten
        require_unchanged()
        yield start, block
        start += len(block)


def _next_data(descriptor: int, start: int) -> int:
    try:
        return os.lseek(descriptor, start, os.SEEK_DATA)
    except OSError as error:
        return max(os.fstat(descriptor).st_size, start) if error.errno == errno.ENXIO else start


class Carrier:
    def __init__(self, bandwidth: Bandwidth) -> None:
        self._bandwidth = bandwidth
        self.bytes_due = self.bytes_done = 0  # in this pass, for a progress bar
        self.files_copied = self.bytes_copied = 0

    def copy(
        self,
        path: str,
        item: Item,
        draft: str,
        *,
        is_log: bool = False,
        at_once: bool = False,
        twin: tuple[str, int] | None = None,
    ) -> int:
        """Gives the checksum. With `at_once`, the file is read before any wait for shared storage. `twin` is a path
        with its own checksum: if the file was only renamed, a link to it serves."""
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise Superseded from None
            raise
        try:
            if twin and self.transfer(read_blocks(descriptor, item, is_log=is_log), None) == twin[1]:
                with contextlib.suppress(FileNotFoundError):
                    os.link(twin[0], draft)
                    set_attributes(draft, item)
                    return twin[1]
            blocks: Iterable[Block] = read_blocks(descriptor, item, is_log=is_log)
            if at_once:
                blocks = list(blocks)
            with open(draft, "xb") as copy:
                checksum = self.transfer(blocks, copy)
                copy.flush()
                os.fsync(copy.fileno())
                os.posix_fadvise(copy.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # its pages count as the job's memory
        finally:
            os.close(descriptor)
        set_attributes(draft, item)
        self.files_copied += 1
        return checksum

    def transfer(self, blocks: Iterable[Block], copy: BinaryIO | None) -> int:
        checksum = 0
        for offset, block in blocks:
            checksum = zlib.crc32(block, zlib.crc32(b"%d" % offset, checksum))
            self.bytes_done += len(block)
            if copy:
                self._bandwidth.take(len(block))
                copy.seek(offset)
                copy.write(block)
                self.bytes_copied += len(block)
        return checksum
