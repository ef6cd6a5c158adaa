"""A script that writes test files and times itself. fio makes its files before its clock starts, and times no open.

Each line of its standard input is a job as JSON: the `paths` to open in turn, for each the `extents` to write, how many
writes lie between `syncs`, and when to `start`. It answers with its start and end, or with an error.
It imports nothing of stager, to start quickly.
"""

import json
import os
import sys
import time

LARGEST_WRITE = 8 << 20


def write(paths: list[str], extents: list[list[list[int]]], syncs: int, start: float, noise: memoryview) -> list[float]:
    time.sleep(max(start - time.monotonic(), 0))
    started = time.monotonic()
    for path, writes in zip(paths, extents, strict=True):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            for number, (offset, length) in enumerate(writes, 1):
                while length:
                    done = os.pwrite(descriptor, noise[offset % 4093 :][:length], offset)
                    offset, length = offset + done, length - done
                if syncs and (len(writes) - number) % syncs == 0:
                    os.fsync(descriptor)
        finally:
            os.close(descriptor)
    return [started, time.monotonic()]


def main() -> None:
    noise = memoryview(os.urandom(1 << 20) * ((LARGEST_WRITE >> 20) + 1))
    for line in sys.stdin:
        try:
            answer: object = write(**json.loads(line), noise=noise)
        except OSError as error:
            answer = error.strerror
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
