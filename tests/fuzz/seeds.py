"""A sound input for each parser. Compression and checksums are left off, as they turn nearly every change away."""

import io
import json
import struct
import tarfile
import zipfile
import zlib

from tests.profiles import altered, logs
from tests.support import CHECKOUT

FIXTURES = CHECKOUT / "tests/formats"
TRACES = CHECKOUT / "tests/data/traces"
RECORDER_FILES = ("VERSION", "0.cst", "0.cfg", "0.ts", "0.itf", "0.mt", "ug.mt", "recorder.mt")
LIST = b"\xef\xbb\xbf# data\r\n/data/a.jpg\nb/../c.jpg\r~/d\ns3://bucket/key\n"
TABLE = b'name,label\n"/bin/sh",1\n/bin/ls,2\n{"audio": "/bin/sh"}\n'
MOUNTS = b"/dev/sda / ext4 rw 0 0\nproc /proc proc rw 0 0\nhost:/a /proc/my\\040data nfs rw 0 0\n"
POSIX_ACL = struct.pack("<I" + "HHI" * 3, 2, 1, 6, 0, 2, 4, 1000, 4, 4, 0)
NFS4_ACL = struct.pack(">5I8s4I12s", 2, 0, 0, 1, 6, b"OWNER@", 0, 0, 1, 9, b"EVERYONE@")
SCRIPT = b"python train.py --data /d/3\0#!/bin/bash\nsrun python \\\n  'train.py' --data ${ROOT}/$TASK | tee $(date)\n"
SCONTROL = b"""JobId=7 ArrayJobId=5 ArrayTaskId=2 JobName=train
   NumNodes=2 NumCPUs=8 NumTasks=2
   MinCPUsNode=1 MinMemoryCPU=1.5G MinTmpDiskNode=10M
"""


def fixture(pattern):
    return lambda: min(FIXTURES.glob(pattern)).read_bytes()


def pack_index():
    title, _, body = fixture("version-1.pack/index")().partition(b"\n")
    return title + b"\n" + zlib.decompress(body)


def arrays(pattern):
    """The members of an .npz file, each name and content after a separator."""
    with zipfile.ZipFile(min(FIXTURES.glob(pattern))) as archive:
        return b"".join(b"\n--%s\n--%s" % (name.encode(), archive.read(name)) for name in archive.namelist())


def zipped(data):
    stored, parts = io.BytesIO(), data.split(b"\n--")
    with zipfile.ZipFile(stored, "w") as archive:
        for name, content in dict(zip(parts[1::2], parts[2::2], strict=False)).items():
            archive.writestr(name[:99].replace(b"\0", b"").decode("latin-1") or "unnamed", content)
    return stored.getvalue()


def tar():
    stored = io.BytesIO()
    for name, kind, form, pax in (
        ("long" * 30, tarfile.REGTYPE, tarfile.GNU_FORMAT, {}),
        ("a", tarfile.REGTYPE, tarfile.PAX_FORMAT, {"mtime": "1.5"}),
        ("holes", tarfile.REGTYPE, tarfile.PAX_FORMAT, {"GNU.sparse.map": "0,0,9,0", "GNU.sparse.size": "9"}),
        ("hard", tarfile.LNKTYPE, tarfile.USTAR_FORMAT, {}),
        ("soft", tarfile.SYMTYPE, tarfile.USTAR_FORMAT, {}),
    ):
        info = tarfile.TarInfo(name)
        info.type, info.linkname, info.pax_headers = kind, "a", pax
        stored.write(info.tobuf(form))
    return stored.getvalue() + bytes(1024)


def with_tar_checksums(data):
    blocks = [bytearray(data[at : at + 512]) for at in range(0, len(data), 512)]
    for block in blocks:
        if block[257:262] == b"ustar":
            block[148:156] = b"%06o\0 " % (sum(block) - sum(block[148:156]) + 256)
    return b"".join(blocks)


def darshan_log():
    """As a killed process leaves it, with a DXT record of one read."""
    content = logs.log("quirks").read_bytes()
    record_id = zlib.decompress(altered._regions(content)[1 + altered.POSIX])[:8]
    trace = record_id + struct.pack("<qq64sqqqqdd", 0, 0, b"node", 0, 1, 0, 10, 0.1, 0.2)
    return bytes(altered.uncompressed(altered.with_module(content, altered.DXT_POSIX, zlib.compress(trace))))


def trace_file(name):
    return (TRACES / name).read_bytes


def recorder_folder(name):
    """The files of rank 0, with a separator between."""
    paths = [TRACES / name / each for each in RECORDER_FILES]
    return lambda: b"\n--".join(path.read_bytes()[:4000] if path.exists() else b"" for path in paths)


def dftracer_events():
    events = [("FH", {"name": "/", "value": "a"}), ("FH", {"name": "absent", "value": "b"})]
    events += [("start", {"cwd": "a", "ppid": 1, "cmd_hash": "c"}), ("open", {"fhash": "b", "flags": 0})]
    events += [(name, {"fhash": "b", "ret": 10}) for name in ("read", "lseek", "mmap", "fwrite", "chdir")]
    lines = (json.dumps({"name": name, "pid": 2, "ts": 5, "dur": 1, "args": args}) for name, args in events)
    return "\n".join(lines).encode()
