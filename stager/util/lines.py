"""The lines of a manifest or a file list."""

import contextlib
import functools
import io
import itertools
import os
from collections.abc import Iterator
from typing import BinaryIO, TextIO

from stager.util.limits import MAX_FILES, MAX_LINE, MAX_TEXT_BYTES, refuse_over

_UNCOUNTED = 1000  # a caller that wants only the start, or finds another format there, does not wait for the count


def numbered_lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Lines end in LF, CRLF or CR, and are cut at MAX_LINE. Too many are refused before the caller has kept them."""
    with io.TextIOWrapper(file, "latin-1") as text:  # Latin-1 hands every byte through
        number = 0
        for number, line in enumerate(itertools.islice(_lines(text), _UNCOUNTED), 1):
            yield number, line
        if number == _UNCOUNTED:
            with _counted(text) as rest:
                yield from enumerate(_lines(rest), number + 1)


def _lines(text: TextIO) -> Iterator[bytes]:
    return map(str.encode, iter(functools.partial(text.readline, MAX_LINE), ""), itertools.repeat("latin-1"))


def _blocks(text: TextIO) -> Iterator[str]:
    lines, size = _UNCOUNTED, 0
    while block := text.read(1 << 20):
        refuse_over(text.name, lines := lines + block.count("\n"), MAX_FILES, "lines")
        refuse_over(text.name, size := size + len(block), MAX_TEXT_BYTES, "bytes")
        yield block


@contextlib.contextmanager
def _counted(text: TextIO) -> Iterator[TextIO]:
    """The rest of the text, if it is within the limits. A pipe can be read only once, so it goes to a file."""
    if text.seekable():
        size, place = os.fstat(text.fileno()).st_size, text.tell()
        refuse_over(text.name, size, MAX_TEXT_BYTES, "bytes")
        for _ in _blocks(text) if size > MAX_FILES else ():
            pass
        text.seek(place)
        yield text
        return
    import gzip  # this module is on the path to a job's start
    import tempfile

    with tempfile.TemporaryFile() as kept:
        with gzip.open(kept, "wt", 1, "latin-1") as writer:
            writer.writelines(_blocks(text))
        kept.seek(0)
        with gzip.open(kept, "rt", encoding="latin-1") as reader:
            yield reader
