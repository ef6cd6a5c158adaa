"""Reading a tar's headers. tarfile itself takes them at any size, and follows a chain of them to any depth."""

import contextlib
import io
import tarfile
from collections.abc import Iterator
from typing import Any

from stager.util.limits import LimitError, refuse_over

MAX_HEADER_BYTES = 1 << 20  # a long name, or a pax header with extended attributes
MAX_MEMBER_HEADER_BYTES = 16 << 20  # with the map of a sparse file
MAX_CHAINED = 16
MAX_GLOBAL_KEYS = 256
_MAX_DIGITS = 512  # older releases of tarfile take quadratic time over a run of them
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


class _Reader(io.BufferedReader):
    chained = taken = 0

    def read(self, size: int | None = -1) -> bytes:
        if not self.chained:
            return super().read(size)
        if size is None or size < 0:
            raise tarfile.ReadError("a header has a negative size")
        self.taken += size
        refuse_over(self.name, size, MAX_HEADER_BYTES, "bytes in a header")
        refuse_over(self.name, self.taken, MAX_MEMBER_HEADER_BYTES, "bytes in one member's headers")
        data = super().read(size)
        if b"0" * (_MAX_DIGITS + 1) in data.translate(_AS_ZEROS):
            raise LimitError(f"{self.name}: over the limit of {_MAX_DIGITS} digits in a header's number")
        if size and not data:
            raise tarfile.ReadError("a header is cut short")
        return data


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: Any) -> Any:
        """tarfile's hook for subclasses, which it calls for each header in a chain."""
        file = archive.fileobj
        file.chained += 1
        try:
            refuse_over(file.name, file.chained, MAX_CHAINED, "headers for one member")
            refuse_over(file.name, len(archive.pax_headers), MAX_GLOBAL_KEYS, "global pax keys")
            member = super()._proc_member(archive)  # type: ignore[misc]
        except (ValueError, ArithmeticError, IndexError) as error:
            raise tarfile.ReadError(f"a header is damaged: {error}") from None
        finally:
            file.chained -= 1
        if not member.offset_data <= archive.offset < 2**62:  # or tarfile would go round in a circle
            raise tarfile.ReadError("a member has an impossible size")
        return member


@contextlib.contextmanager
def open_tar(path: str, buffer_size: int = io.DEFAULT_BUFFER_SIZE, **options: Any) -> Iterator[tarfile.TarFile]:
    with _Reader(io.FileIO(path), buffer_size) as file:
        yield tarfile.TarFile(fileobj=file, tarinfo=_Header, **options)


def members(archive: Any) -> Iterator[tarfile.TarInfo]:
    """Unlike iterating over the archive, this keeps none of them."""
    while member := archive.next():
        archive.members.clear()
        archive.fileobj.taken = 0
        yield member
