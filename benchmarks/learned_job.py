"""A training job with mixed reading: whole small files, look-ups in a large table, and shards that are streamed once.

It prints the same JSON line as workloads/train.py. The large files lie beside the small files' folders.
"""

import argparse
import json
import multiprocessing
import os
import random
import time
import zlib
from functools import partial
from pathlib import Path

WORKERS = 4
BATCH = 32
RECORD = 2048
COMPUTE_SECONDS_PER_SAMPLE = 0.001


def look_up(descriptor: int, count: int, rng: random.Random, checksum: int) -> int:
    records = os.fstat(descriptor).st_size // RECORD
    for _ in range(count):
        checksum = zlib.crc32(os.pread(descriptor, RECORD, rng.randrange(records) * RECORD), checksum)
    return checksum


def work(args: argparse.Namespace, paths: list[str], rank: int) -> int:
    root, share, rng, checksum = Path(paths[0]).parents[1], paths[rank::WORKERS], random.Random(rank), 0
    table = None
    for start in [*range(0, len(share), BATCH)] * args.epochs:
        batch = share[start : start + BATCH]
        for path in batch:
            checksum = zlib.crc32(Path(path).read_bytes(), checksum)
        if args.look_ups:
            table = table or os.open(root / "table.bin", os.O_RDONLY)
            checksum = look_up(table, args.look_ups * len(batch), rng, checksum)
            if not args.hold:
                table = os.close(table)
        time.sleep(COMPUTE_SECONDS_PER_SAMPLE * len(batch))
    if args.stream and (shard := root / f"shard{rank}.bin").exists():
        with shard.open("rb") as file:
            while block := file.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
    return checksum


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file_list", type=Path)
    parser.add_argument("--images", type=int, required=True, help="how many of the listed files to read")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--look-ups", type=int, default=0, help="per image")
    parser.add_argument("--hold", action="store_true", help="open the table once, and not for each batch")
    parser.add_argument("--stream", action="store_true", help="read the shards at the end")
    args = parser.parse_args()
    started = time.perf_counter()
    with multiprocessing.get_context("fork").Pool(WORKERS) as pool:
        checksums = pool.map(
            partial(work, args, args.file_list.read_text().splitlines()[: args.images]), range(WORKERS), 1
        )
    print(
        json.dumps({"checksum": zlib.crc32(repr(checksums).encode()), "epoch_seconds": [time.perf_counter() - started]})
    )
