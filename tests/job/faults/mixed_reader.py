"""`mixed_reader.py STEP SCRIPT FILE...` reads the files in many ways, and runs the shell script before that step."""

import ctypes
import hashlib
import mmap
import os
import subprocess
import sys

libc = ctypes.CDLL(None)
libc.fopen.restype = libc.fgets.restype = ctypes.c_void_p
buffer = ctypes.create_string_buffer(30_000)


def by_descriptor(path):
    descriptor = os.open(path, os.O_RDONLY)
    while block := os.read(descriptor, 30_000):
        yield block
        yield b"%d" % os.fstat(descriptor).st_ino
        yield os.pread(descriptor, 100, 5)


def by_child(path):
    with open(path, "rb", buffering=0) as file:
        yield file.read(10)
        yield subprocess.check_output(["cat"], stdin=file)


def by_new_mappings(path):
    with open(path, "rb") as file:
        for _ in range(3):
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapping:
                block = bytes(mapping)
            yield block


def by_sendfile(path):
    with open(path, "rb") as file, open(os.memfd_create("sink"), "rb") as sink:
        while count := os.sendfile(sink.fileno(), file.fileno(), None, 30_000):
            yield os.pread(sink.fileno(), count, sink.tell() - count)


def by_stream(path):
    stream = ctypes.c_void_p(libc.fopen(os.fsencode(path), b"r"))
    while count := libc.fread(buffer, 7, 3000, stream):
        yield buffer[: 7 * count]
        yield b"".join(buffer.value for _ in range(40) if libc.fgets(buffer, 500, stream))
        yield bytes(libc.fgetc(stream) % 256 for _ in range(5000))
    assert not libc.ferror(stream)


def main(step, script, *paths):
    ways = by_descriptor, by_child, by_new_mappings, by_sendfile, by_stream
    digest, steps = hashlib.sha256(), 0
    for path in paths:
        readers = [way(path) for way in ways]
        while readers:
            if steps == int(step):
                subprocess.run(script, shell=True, check=True)
            steps += 1
            reader = readers.pop(0)
            if (block := next(reader, None)) is not None:
                digest.update(block)
                readers.append(reader)
    print(digest.hexdigest(), steps)


if __name__ == "__main__":
    main(*sys.argv[1:])
