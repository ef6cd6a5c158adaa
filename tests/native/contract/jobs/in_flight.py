"""Changes each file while the copier is at work, and reads it then and after the copier has ended."""

import os
import sys
import time
import zlib

from tests.native.contract.jobs.cases import copies_seen, reader


def rewrite(path):
    """Size and time stay, so only the preload library can know."""
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.write(b"rewritten")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    with open(path + ".new", "wb") as file:
        file.write(b"replaced")
    os.replace(path + ".new", path)


def checksum(path):
    try:
        with open(path, "rb") as file:
            return zlib.crc32(file.read())
    except FileNotFoundError:
        return None


def main(last, *paths):
    changes = [rewrite, replace, os.unlink, lambda path: os.rename(path, path + ".moved"), lambda path: None]
    for number, path in enumerate(paths):
        changes[number % len(changes)](path)
        print(checksum(path))
    while "STAGER_JOB" in os.environ and not is_copied(last):
        time.sleep(0.02)
    print([checksum(path) for path in (*paths, last)])


def is_copied(path):
    os.chdir(os.path.dirname(path))
    os.close(reader(path))
    return bool(copies_seen)


if __name__ == "__main__":
    main(*sys.argv[1:])
