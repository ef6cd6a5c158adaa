"""Copying one finished file to shared storage."""

import contextlib
import errno
import os
import stat
import zlib
from typing import BinaryIO

from stager.transfer.bandwidth import Bandwidth
from stager.transfer.outputs.snapshot import Item

_BLOCK = 2**20


class Superseded(Exception):
    """The job has changed or removed the file since the snapshot."""


def set_attributes(path: str, item: Item) -> None:
    if not item.target:
        os.chmod(path, stat.S_IMODE(item.mode))
    os.utime(path, ns=(item.mtime_ns, item.mtime_ns), follow_symlinks=False)


class Carrier:
    def __init__(self, bandwidth: Bandwidth) -> None:
        self._bandwidth = bandwidth
        self.bytes_due = self.bytes_done = 0  # in this pass, for a progress bar
        self.files_copied = self.bytes_copied = 0

    def copy(self, path: str, item: Item, draft: str, is_log: bool = False, twin: tuple[str, int] | None = None) -> int:
        """Gives the checksum. `twin` is a path with its own: if the file was only renamed, a link to it serves."""
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise Superseded from None
            raise

        def require_unchanged() -> None:
            now = Item.of(status := os.fstat(descriptor))
            unlinked = not status.st_nlink and now._replace(ctime_ns=item.ctime_ns) == item
            if not (now == item or unlinked or (is_log and now.inode == item.inode)):
                raise Superseded

        try:
            require_unchanged()
            with open(descriptor, "rb", closefd=False) as file:
                if twin and self.transfer(file, None, item.size) == twin[1]:
                    require_unchanged()
                    with contextlib.suppress(FileNotFoundError):
                        os.link(twin[0], draft)
                        set_attributes(draft, item)
                        return twin[1]
                file.seek(0)
                with open(draft, "xb") as copy:
                    checksum = self.transfer(file, copy, item.size)
                    require_unchanged()
                    copy.flush()
                    os.fsync(copy.fileno())
        finally:
            os.close(descriptor)
        set_attributes(draft, item)
        self.files_copied += 1
        return checksum

    def transfer(self, file: BinaryIO, copy: BinaryIO | None, size: int) -> int:
        checksum = 0
        while size > 0 and (block := file.read(min(size, _BLOCK))):
            size, checksum = size - len(block), zlib.crc32(block, checksum)
            self.bytes_done += len(block)
            if copy:
                self._bandwidth.take(len(block))
                copy.write(block)
                self.bytes_copied += len(block)
        return checksum
