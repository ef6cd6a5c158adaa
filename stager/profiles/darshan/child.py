"""A script that reads Darshan logs with PyDarshan's C library, which may abort the process that calls it.

It takes the library's path and the tags of the wanted modules as arguments, and NUL-ended log paths on standard input.
For each log it writes frames, each a tag, a length and bytes: J the job as JSON (and no more if no module is wanted),
I and N the ids and names, the modules, and E the end. Records of one size come whole, in the current layout; traces and
heat maps come in pieces, as they lie in the log. X gives the reason why a log is refused, and is the last frame.
It imports nothing of stager, to start quickly.
"""

import ctypes
import gzip
import json
import os
import re
import resource
import struct
import sys
import tempfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple


class Module(NamedTuple):
    name: str
    number: int  # Darshan's
    version: int  # the newest that is known
    record_bytes: int = 0  # in that version; 0 if they vary


LIBRARY_VERSION = "3.5.0"
MODULES = {
    b"P": Module("POSIX", 1, 4, 704),
    b"S": Module("STDIO", 9, 2, 248),
    b"M": Module("MPI-IO", 2, 3, 560),
    b"F": Module("H5F", 3, 3, 80),
    b"V": Module("H5D", 4, 2, 912),
    # The next version of each adds a thread to every call, which then takes 40 bytes and not 32.
    b"D": Module("DXT_POSIX", 10, 1),
    b"Y": Module("DXT_MPIIO", 11, 2),
    b"H": Module("HEATMAP", 15, 1),
}
FRAME = struct.Struct("=cQ")
MAX_UNZIPPED_BYTES = 16 << 30
MAX_PROCESSES = 5_000_000
MAX_NAME = 32768
MAX_NAMES = 50_000_000

_ZLIB, _BZIP2, _UNCOMPRESSED = 0, 1, 2
_NAMES = 1  # their region
_NAME = re.compile(rb"(.{8})([^\0]*)\0|(.+)", re.DOTALL)  # an id and its name, or else all that is left
_MAGIC = 6567223
_RECORDS_PER_FRAME = 4096
_DAMAGED = "the log is damaged"


class Refused(Exception):
    pass


class _Log(ctypes.Structure):
    """The public start of `struct darshan_fd_s`. A region is an offset and a length."""

    _fields_ = (
        ("version", ctypes.c_char * 8),
        ("swapped", ctypes.c_int),
        ("partial", ctypes.c_uint64),
        ("compression", ctypes.c_int),
        ("regions", ctypes.c_uint64 * 2 * 66),  # the job, the names, then each module
        ("versions", ctypes.c_uint32 * 64),
    )


class _Job(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("uid", "start", "start_ns", "end", "end_ns", "nprocs", "id")),
        ("metadata", ctypes.c_char * 1024),
    )


def has_magic(head: bytes) -> bool:
    return head[8:16] in (_MAGIC.to_bytes(8, "little"), _MAGIC.to_bytes(8, "big"))


def _send(tag: bytes, data: bytes) -> None:
    sys.stdout.buffer.write(FRAME.pack(tag, len(data)))
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _unzip(file: BinaryIO) -> BinaryIO:
    plain = tempfile.TemporaryFile()  # noqa: SIM115
    with file, gzip.open(file) as zipped:
        while block := zipped.read(1 << 20):
            if not plain.tell() and not has_magic(block):
                raise Refused("not a Darshan log")
            if block == bytes(len(block)):  # a killed process's log is mostly holes
                plain.seek(len(block), os.SEEK_CUR)
            else:
                plain.write(block)
            if plain.tell() > MAX_UNZIPPED_BYTES:
                raise Refused(f"it unzips to over the limit of {MAX_UNZIPPED_BYTES >> 30} GiB")
    plain.truncate()
    return plain


def _inflate(file: BinaryIO, offset: int, length: int, step: int = 1 << 22) -> Iterator[bytes]:
    """A region in pieces of `step` bytes. The library would take a stream that breaks off for a complete one."""
    stream, piece = zlib.decompressobj(), b""
    for start in range(offset, offset + length, 1 << 16):
        pending = os.pread(file.fileno(), min(1 << 16, offset + length - start), start)
        while pending:
            if stream.eof:  # each rank adds a stream of its own
                stream = zlib.decompressobj()
            piece += stream.decompress(pending, step - len(piece))
            pending = stream.unused_data if stream.eof else stream.unconsumed_tail
            if len(piece) == step:
                yield piece
                piece = b""
    if length and not stream.eof:
        raise Refused(_DAMAGED)
    yield piece


def _copy(file: BinaryIO, offset: int, length: int, step: int = 1 << 22) -> Iterator[bytes]:
    """As `_inflate`, for an uncompressed log. The library overruns its buffer on an uncompressed region over 1 MiB."""
    for start in range(offset, offset + length, step):
        yield os.pread(file.fileno(), min(step, offset + length - start), start)


def _open(library: ctypes.CDLL, file: BinaryIO) -> _Log:
    head = os.pread(file.fileno(), 17, 0)
    if not has_magic(head):
        raise Refused("not a Darshan log" if head else "the file is empty, so it is no Darshan log")
    library.darshan_log_open.restype = ctypes.POINTER(_Log)
    pointer = library.darshan_log_open(b"/proc/self/fd/%d" % file.fileno())
    if not pointer and head[16:] == bytes([_BZIP2]):
        raise Refused("PyDarshan cannot read a log compressed with bzip2; convert it with `darshan-convert OLD NEW`")
    if not pointer:
        version = head[:8].rstrip(b"\0").decode(errors="replace")
        raise Refused(f"the log's header is cut or damaged, or PyDarshan 3.5 does not know its format, {version}")
    log: _Log = pointer.contents
    size = os.fstat(file.fileno()).st_size
    regions = sorted((offset, length) for offset, length in log.regions if length)
    needed = max((offset + length for offset, length in regions), default=0)
    if size < needed:
        raise Refused(f"the log is cut short: it has {size:,} of {needed:,} bytes")
    if log.compression == _ZLIB and log.regions[0][0] + sum(length for _, length in regions) != size:
        raise Refused(f"{_DAMAGED}: its header does not account for its {size:,} bytes")
    return log


def _send_job(library: ctypes.CDLL, log: _Log, left_out: list[str]) -> None:
    job, command = _Job(), ctypes.create_string_buffer(8192)
    handle = ctypes.byref(log)
    if library.darshan_log_get_job(handle, ctypes.byref(job)) < 0 or library.darshan_log_get_exe(handle, command) < 0:
        raise Refused(_DAMAGED)
    if not 0 < job.nprocs <= MAX_PROCESSES:
        raise Refused(f"{_DAMAGED}, or over the limit of {MAX_PROCESSES:,} processes")
    if not 0 <= job.start < 2**32 or not 0 <= job.end < 2**32 or max(abs(job.start_ns), abs(job.end_ns)) > 10**9:
        raise Refused(f"{_DAMAGED}: its times are impossible")
    incomplete = [module.name for module in MODULES.values() if log.partial >> module.number & 1]
    facts = {
        "job": job.id,
        "start": job.start + job.start_ns / 1e9,
        "end": job.end + job.end_ns / 1e9,
        "processes": job.nprocs,
        "command": os.fsdecode(command.value),
        "metadata": dict(line.partition("=")[::2] for line in os.fsdecode(job.metadata).splitlines()),
        "partial": "POSIX" in incomplete or "STDIO" in incomplete,
        "incomplete": incomplete,
        "left_out": left_out,
        "versions": {module.name: log.versions[module.number] for module in MODULES.values()},
        "swapped": bool(log.swapped),
    }
    _send(b"J", json.dumps(facts).encode())


def _send_names(pieces: Iterator[bytes]) -> None:
    ids, names, rest = [], list[bytes](), b""
    for piece in pieces:
        found = _NAME.findall(rest + piece)
        rest = found.pop()[2] if found and found[-1][2] else b""
        if len(rest) > MAX_NAME or len(names) > MAX_NAMES:
            raise Refused(f"over the limit of {MAX_NAMES:,} names of {MAX_NAME:,} bytes")
        distinct = {record_id: name for record_id, name, _ in found}  # each rank may repeat a name
        if len(found) > 1000 and not any(distinct.values()):
            raise Refused(_DAMAGED)
        ids.append(b"".join(distinct))
        names += distinct.values()
    if rest:
        raise Refused(_DAMAGED)
    _send(b"I", b"".join(ids))
    _send(b"N", b"\0".join(names))


def _send_converted_names(library: ctypes.CDLL, log: _Log) -> None:
    pairs, count = ctypes.c_void_p(), ctypes.c_int(-1)
    library.darshan_log_get_name_records(ctypes.byref(log), ctypes.byref(pairs), ctypes.byref(count))
    if count.value < 0:
        raise Refused(_DAMAGED)
    words = (ctypes.c_char_p * (2 * count.value)).from_address(pairs.value or 0)
    numbers = memoryview(bytes(words)).cast("Q")
    _send(b"I", numbers[::2].tobytes())
    _send(b"N", b"\0".join(name or b"" for name in words[1::2]))
    for address in (*numbers[1::2], pairs.value):
        library.darshan_free(ctypes.c_void_p(address))


def _converted_records(library: ctypes.CDLL, log: _Log, module: Module) -> Iterator[bytes]:
    record = ctypes.create_string_buffer(module.record_bytes)
    pointer, records = ctypes.pointer(ctypes.pointer(record)), []
    while (status := library.darshan_log_get_record(ctypes.byref(log), module.number, pointer)) > 0:
        records.append(record.raw)
        if len(records) == _RECORDS_PER_FRAME:
            yield b"".join(records)
            records = []
    if status < 0:
        raise Refused(_DAMAGED)
    yield b"".join(records)


def _readable(log: _Log, wanted: list[bytes]) -> tuple[dict[bytes, Module], list[str]]:
    """The wanted modules that the log has, and why some are left out. No total depends on a trace or a heat map."""
    modules, left_out = {}, []
    for tag in wanted:
        module = MODULES[tag]
        if not log.regions[2 + module.number][1]:
            continue
        if not 0 < (version := log.versions[module.number]) <= module.version:
            reason = f"its {module.name} module has version {version}, and stager reads only up to {module.version}"
            if module.record_bytes:
                raise Refused(reason)
            left_out.append(reason)
        elif log.compression == _BZIP2 and not module.record_bytes:
            left_out.append(f"its {module.name} module is compressed with bzip2")
        else:
            modules[tag] = module
    return modules, left_out


def _send_log(library: ctypes.CDLL, file: BinaryIO, log: _Log, wanted: list[bytes]) -> None:
    zipped = log.compression == _ZLIB
    pieces = _inflate if zipped else _copy
    modules, left_out = _readable(log, wanted)
    # Regions in the current layout need no converting, so they are read only once, and not by the library.
    native = log.compression in (_ZLIB, _UNCOMPRESSED) and not log.swapped
    ready = {
        tag: 2 + module.number
        for tag, module in modules.items()
        if not module.record_bytes or (native and log.versions[module.number] == module.version)
    }
    if native and log.version != b"3.00":
        ready[b"N"] = _NAMES
    read_once = [index for tag, index in ready.items() if tag == b"N" or modules[tag].record_bytes]
    for index, (offset, length) in enumerate(log.regions):
        if zipped and index not in read_once:
            for pieces_read, _ in enumerate(_inflate(file, offset, length, 1 << 20)):
                if pieces_read << 20 > MAX_UNZIPPED_BYTES:
                    raise Refused(f"it unzips to over the limit of {MAX_UNZIPPED_BYTES >> 30} GiB")
    _send_job(library, log, left_out)
    if b"N" in ready:
        _send_names(pieces(file, log.regions[_NAMES][0], log.regions[_NAMES][1], 1 << 20))
    else:
        _send_converted_names(library, log)
    for tag, module in modules.items():
        if tag in ready:
            offset, length = log.regions[ready[tag]]
            frames = pieces(file, offset, length, module.record_bytes * _RECORDS_PER_FRAME or 1 << 20)
        else:
            frames = _converted_records(library, log, module)
        for records in frames:
            if len(records) % (module.record_bytes or 1):
                raise Refused(_DAMAGED)
            _send(tag, records)
    _send(b"E", b"")


def _load(path: str) -> ctypes.CDLL:
    """The library converts old records to its own layout, into buffers that have the size of this release's."""
    library = ctypes.CDLL(path)
    library.darshan_log_get_lib_version.restype = ctypes.c_char_p
    if (version := library.darshan_log_get_lib_version().decode()) != LIBRARY_VERSION:
        raise Refused(f"Darshan's library is {version}, not {LIBRARY_VERSION}; pip install darshan=={LIBRARY_VERSION}")
    return library


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    paths = sys.stdin.buffer.read().split(b"\0")[:-1]
    try:
        library = _load(sys.argv[1])
        for path in paths:
            with open(path, "rb") as file, _unzip(file) if file.peek(2)[:2] == b"\x1f\x8b" else file as plain:
                log = _open(library, plain)
                if wanted := [tag.encode() for tag in sys.argv[2]]:
                    _send_log(library, plain, log, wanted)
                else:
                    _send_job(library, log, [])
                library.darshan_log_close(ctypes.byref(log))
    except (zlib.error, EOFError):
        _send(b"X", _DAMAGED.encode())
    except (Refused, OSError) as error:
        _send(b"X", str(getattr(error, "strerror", None) or error).encode())


if __name__ == "__main__":
    main()
