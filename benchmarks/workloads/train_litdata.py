"""train.py's work on LitData's chunks: `convert LIST CHUNKS`, or `train CHUNKS CACHE COMPUTE_MS`.

The chunks hold each worker's files in turn, so that every worker streams what it would read in train.py.
"""

import json
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import litdata
import torch.utils.data
from train import BATCH

WORKERS = 4


def contents(path: str) -> bytes:
    return Path(path).read_bytes()


class Checksums(torch.utils.data.IterableDataset):
    def __init__(self, chunks: str, cache: str, compute_ms: str) -> None:
        self.samples = litdata.StreamingDataset(f"local:{chunks}", cache_dir=cache)
        self.seconds_per_file = float(compute_ms) / 1000

    def __iter__(self) -> Iterator[int]:
        checksum = count = 0
        for count, sample in enumerate(self.samples, 1):
            checksum = zlib.crc32(sample, checksum)
            if not count % BATCH:
                time.sleep(self.seconds_per_file * BATCH)
        time.sleep(self.seconds_per_file * (count % BATCH))
        yield checksum


def convert(file_list: str, chunks: str) -> None:
    paths = Path(file_list).read_text().splitlines()
    by_worker = [path for rank in range(WORKERS) for path in paths[rank::WORKERS]]
    in_order = {"reorder_files": False, "keep_data_ordered": True}
    litdata.optimize(contents, by_worker, output_dir=chunks, chunk_bytes="16MB", num_workers=2, **in_order)


def train(*arguments: str) -> None:
    started = time.perf_counter()
    checksums = list(torch.utils.data.DataLoader(Checksums(*arguments), batch_size=None, num_workers=WORKERS))
    seconds = time.perf_counter() - started
    print(json.dumps({"checksum": zlib.crc32(repr(checksums).encode()), "epoch_seconds": [seconds]}))


if __name__ == "__main__":
    {"convert": convert, "train": train}[sys.argv[1]](*sys.argv[2:])
