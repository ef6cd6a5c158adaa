"""Makes seeded random changes in folders: ROOT STAGE SEED... It prints what each call gave."""

import os
import random
import shutil
import sys

NAMES = ["a", "b", "big", "d", "d/a", "d/big", "d/e", "d/e/a", "f", "f/a", "log.txt"]


def furnish(folder):
    os.makedirs(f"{folder}/d/e")
    for name in ("a", "big", "d/a", "d/big", "d/e/a", "log.txt"):
        with open(f"{folder}/{name}", "wb") as file:
            file.write(random.Random(name).randbytes(300_000 if "big" in name else 50))
        os.utime(f"{folder}/{name}", (10**9, 10**9))


def change(rng):
    one, other, data = rng.choice(NAMES), rng.choice(NAMES), rng.randbytes(rng.choice([0, 50, 50, 300_000]))

    def write(mode):
        with open(one, mode) as file:
            file.write(data)

    def stamped():  # equal in size and time to what it replaces
        write("wb")
        os.utime(one, (10**9, 10**9))

    def read():
        with open(one, "rb") as file:
            return hash(tuple(file.read(99))), os.lstat(one).st_size, os.path.islink(one)

    calls = [
        *(lambda mode=mode: write(mode) for mode in ("wb", "wb", "ab", "r+b", "xb")),
        *(stamped, read, lambda: os.mkdir(one), lambda: os.rmdir(one), lambda: os.unlink(one)),
        *(
            lambda: os.rename(one, other),
            lambda: os.rename(one, other),
            lambda: os.link(one, other, follow_symlinks=False),
        ),
        *(lambda: shutil.rmtree(one), lambda: os.symlink("nowhere", one), lambda: os.truncate(one, 20)),
        lambda: os.chmod(one, 0o750),
    ]
    try:
        return rng.choice(calls)()
    except OSError as error:
        return error.errno


if __name__ == "__main__":
    root, stage, *seeds = sys.argv[1:]
    for seed in seeds:
        os.chdir(f"{root}/{seed}")
        rng = random.Random(f"{seed} {stage}")
        print(stage, seed, [change(rng) for _ in range(12)])
