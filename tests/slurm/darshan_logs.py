"""A real Darshan log, moved to where a test has its data."""

import datetime
import os
import struct
import zlib
from pathlib import Path

LOG = Path(__file__).with_name("worker.darshan")  # one forked worker of a data loader, format 3.41
_RECORDED_ROOT = b"/lustre/datasets/pets/train"
_HEADER_BYTES, _REGIONS_AT, _REGIONS = 1328, 32, 65
_COMMAND_AT = 7 * 8 + 1024


def _regions(log):
    places = struct.iter_unpack("<QQ", log[_REGIONS_AT : _REGIONS_AT + 16 * _REGIONS])
    return [log[offset : offset + length] for offset, length in places]


def logged_names():
    """The files that the log read, below its data folder."""
    names = zlib.decompress(_regions(LOG.read_bytes())[0]).split(_RECORDED_ROOT + b"/")[1:]
    return [name.partition(b"\0")[0].decode() for name in names]


def write_log(site, root, command, job=900, user="user1", uid=None, age_days=0):
    """Put the log into a site's dated folder, as if `command` had read the files below `root`."""
    log = LOG.read_bytes()
    (names_at,) = struct.unpack_from("<Q", log, _REGIONS_AT)
    record = zlib.decompress(log[_HEADER_BYTES:names_at]).replace(b"fork_parent=", b"once_forked=")  # now a whole job
    body = zlib.compress(record[:_COMMAND_AT] + command.encode() + record[record.index(b"\n", _COMMAND_AT) :])
    regions = _regions(log)
    regions[0] = zlib.compress(zlib.decompress(regions[0]).replace(_RECORDED_ROOT, os.fsencode(root)))
    header = bytearray(log[:_HEADER_BYTES])
    for index, region in enumerate(regions):
        if region:
            struct.pack_into("<QQ", header, _REGIONS_AT + 16 * index, _HEADER_BYTES + len(body), len(region))
            body += region

    when = datetime.datetime.now() - datetime.timedelta(age_days)
    program = os.path.basename(command.split()[0])
    path = (
        site / f"{when.year}/{when.month}/{when.day}/{user}_{program}_id{job}-77_{when.month}-{when.day}-1-2_1.darshan"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + body)
    path.chmod(0o400)
    os.chown(path, os.getuid() if uid is None else uid, -1)
    os.utime(path, (when.timestamp(), when.timestamp()))
    return path
