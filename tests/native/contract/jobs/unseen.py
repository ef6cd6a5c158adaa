"""Reads each file, has a writer that the preload library cannot see change it, and reads it again.

Usage: READER WRITER STATIC_PROGRAM FOLDER OTHER_MOUNT. A file is named after what happens to it.
"""

import ctypes
import fcntl
import json
import mmap
import os
import subprocess
import sys
import time

import stager

OLD, NEW = b"old" * 2000, b"new" * 2000
CHANGES = ("in-place", "same-time", "longer", "replaced", "removed")
libc = ctypes.CDLL(None)
libc.fopen.restype = ctypes.c_void_p


def by_stdio(path):
    stream, data = ctypes.c_void_p(libc.fopen(os.fsencode(path), b"r")), ctypes.create_string_buffer(20_000)
    if not stream.value:
        raise FileNotFoundError
    return data[: libc.fread(data, 1, len(data), stream)], libc.fclose(stream)


def by_program(path):
    done = subprocess.run(["cat", path], capture_output=True)
    return done.stdout, done.returncode


def whole(file):
    with file:
        return file.read()


OPENING = {
    "open": lambda path: whole(open(path, "rb")),  # noqa: SIM115
    "stdio": by_stdio,
    "mmap": lambda path: mmap.mmap(os.open(path, os.O_RDONLY), 0, prot=mmap.PROT_READ)[:],
    "cat": by_program,
    "stat": lambda path: (whole(open(path, "rb")), os.stat(path).st_size),  # noqa: SIM115
    "resolve": lambda path: whole(open(stager.resolve(path), "rb")),  # noqa: SIM115
    "client": lambda path: whole(stager.open(path, "rb")),
}


def descriptor(path):
    fd = os.open(path, os.O_RDONLY)
    return lambda: os.pread(fd, len(OLD), 0)


def mapping(path):
    with open(path, "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    return lambda: mapped[:]


def under_lock(lock):
    def hold(path):
        fd = os.open(path, os.O_RDONLY)
        return lambda: (lock(fd, fcntl.LOCK_SH), os.pread(fd, len(OLD), 0))

    return hold


def resolved_earlier(path):
    copy = stager.resolve(path)
    return lambda: whole(open(copy, "rb"))


def client_file(path):
    file = stager.open(path, "rb")
    return lambda: os.pread(file.fileno(), len(OLD), 0)


# What is set up before the change, and how long it may take to follow.
HOLDING = {
    "descriptor": (descriptor, 1),
    "mapping": (mapping, 1),
    "client-file": (client_file, 1),
    "flock": (under_lock(fcntl.flock), 0),
    "lockf": (under_lock(fcntl.lockf), 0),
    "resolved-earlier": (resolved_earlier, 0),
}


def write(writer, static_program, folder, other_mount):
    if writer == "system-calls":
        assert ctypes.CDLL(f"{static_program}.so").change(os.fsencode(folder)) == 0
    elif writer == "static":
        subprocess.run([static_program, folder], check=True)
    else:
        subprocess.run([f"{static_program}-dynamic", other_mount if writer == "mount" else folder], env={}, check=True)


def attempt(read):
    try:
        return repr(read())
    except FileNotFoundError:
        return "absent"


def main(readers, writer, static_program, folder, other_mount):
    looks = {}
    for reader in readers.split(","):
        for change in CHANGES:
            path = f"{folder}/{reader}/{change}"
            if reader in OPENING:
                OPENING[reader](path)
                looks[reader, change] = lambda path=path, reader=reader: OPENING[reader](path)
            else:
                looks[reader, change] = HOLDING[reader][0](path)
    for reader in readers.split(","):
        write(writer, static_program, f"{folder}/{reader}", f"{other_mount}/{reader}")
    patient = {key for key in looks if key[0] in HOLDING and HOLDING[key[0]][1]}
    saw = {key: attempt(look) for key, look in looks.items() if key not in patient}
    time.sleep(2)  # a second, and as much again for a busy machine
    saw |= {key: attempt(looks[key]) for key in sorted(patient, key=lambda key: key[0] != "mapping")}
    print(json.dumps({"/".join(key): seen for key, seen in saw.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
