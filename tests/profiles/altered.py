"""Real Darshan logs with one part replaced. They must be of format 3.41, little-endian and compressed with zlib."""

import re
import struct
import zlib

POSIX, H5D, DXT_POSIX = 1, 4, 10
_POSIX_RECORD = 704
_COMPRESSION_AT, _MAPS_AT, _VERSIONS_AT, _JOB_AT = 16, 32, 1072, 1328
_MAP = struct.Struct("<QQ")  # the offset and length of the names, and then of each module's records


def _regions(content):
    return [content[at : at + size] for at, size in _MAP.iter_unpack(content[_MAPS_AT:_VERSIONS_AT])]


def _with_region(content, number, region):
    regions = _regions(content)
    regions[number] = region
    result = bytearray(content[: _MAP.unpack_from(content, _MAPS_AT)[0]])
    for place, part in enumerate(regions):
        _MAP.pack_into(result, _MAPS_AT + place * _MAP.size, len(result) if part else 0, len(part))
        result += part
    return result


def renamed(content, old, new):
    return _with_region(content, 0, zlib.compress(zlib.decompress(_regions(content)[0]).replace(old, new)))


def with_rename_onto(content, path):
    """One more POSIX record, with nothing but POSIX_RENAME_TARGETS, for a path that the log may already name."""
    names, records = (zlib.decompress(_regions(content)[number]) for number in (0, 1 + POSIX))
    if (at := names.find(path + b"\0")) < 0:
        at, names = len(names) + 8, names + struct.pack("<Q", 1) + path + b"\0"
    record = names[at - 8 : at] + struct.pack("<q88xq", 0, 1)
    content = _with_region(content, 0, zlib.compress(names))
    return _with_region(content, 1 + POSIX, zlib.compress(records + record.ljust(_POSIX_RECORD, b"\0")))


def with_module(content, module, compressed, version=1):
    result = _with_region(content, 1 + module, compressed)
    struct.pack_into("<I", result, _VERSIONS_AT + 4 * module, version)
    return result


def region(content, module):
    """A module's records, or the names for -1. Each rank adds a stream of its own."""
    rest, plain = _regions(content)[1 + module], b""
    while rest:
        stream = zlib.decompressobj()
        plain, rest = plain + stream.decompress(rest), stream.unused_data
    return plain


def id_of(content, name):
    return re.search(rb"(.{8})/tmp/simulation/%s\0" % re.escape(name), region(content, -1), re.DOTALL)[1]


def without_posix_records(content, name):
    records = re.findall(rb".{%d}" % _POSIX_RECORD, region(content, POSIX), re.DOTALL)
    kept = b"".join(record for record in records if not record.startswith(id_of(content, name)))
    return _with_region(content, 1 + POSIX, zlib.compress(kept))


def uncompressed(content):
    """As a killed process leaves it."""
    names_at = _MAP.unpack_from(content, _MAPS_AT)[0]
    result = bytearray(content[:_JOB_AT] + zlib.decompress(content[_JOB_AT:names_at]))
    result[_COMPRESSION_AT] = 2
    for place, zipped in enumerate(_regions(content)):
        part = zipped and zlib.decompress(zipped)
        _MAP.pack_into(result, _MAPS_AT + place * _MAP.size, len(result) if part else 0, len(part))
        result += part
    return result
