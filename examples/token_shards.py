#!/usr/bin/env python3
"""Draw random windows from memory-mapped token shards, as language models do. The program knows nothing of stager.

python token_shards.py data --generate 5000
stager run --name tokens -- python token_shards.py data
"""

import argparse
import time
import zlib
from pathlib import Path

import numpy
import torch

SHARDS, DOCUMENT, WINDOW, BATCH = 3, 45_000, 1024, 16
STEP_SECONDS = 0.016  # stands for the GPU's work on one batch


def generate(root: Path, documents: int) -> None:
    root.mkdir(parents=True, exist_ok=True)
    rng = numpy.random.default_rng(0)
    for number in range(SHARDS):
        rng.integers(50_000, size=documents * DOCUMENT // SHARDS, dtype=numpy.uint16).tofile(root / f"{number}.bin")


def train(root: Path) -> None:
    torch.manual_seed(0)
    shards = [numpy.memmap(path, dtype=numpy.uint16) for path in sorted(root.glob("*.bin"))]
    checksum = 0
    for step in range(sum(map(len, shards)) // DOCUMENT // BATCH):
        shard = shards[step % len(shards)]
        starts = torch.randint(len(shard) - WINDOW, (BATCH,)).tolist()
        batch = torch.stack([torch.from_numpy(shard[start : start + WINDOW].astype(numpy.int64)) for start in starts])
        checksum = zlib.crc32(batch.numpy(), checksum)
        time.sleep(STEP_SECONDS)
    print(f"checksum {checksum}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--generate", type=int, metavar="COUNT", help="write so many documents of 90 kB and stop")
    args = parser.parse_args()
    if args.generate:
        generate(args.data, args.generate)
    else:
        train(args.data)
