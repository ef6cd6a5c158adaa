#!/usr/bin/env python3
"""Read a data set class of one's own, shuffled anew in each epoch. The program knows nothing of stager.

python shuffled_loader.py data --generate 5000
stager run --name clips -- python shuffled_loader.py data
stager run --name clips --budget 140MB -- python shuffled_loader.py data     # a disk a quarter of the data
"""

import argparse
import random
import time
import zlib
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.048  # stands for the GPU's work on one batch


def generate(root: Path, count: int) -> None:
    rng = random.Random(0)
    names = [f"{number % 50:02d}/{rng.getrandbits(48):012x}" for number in range(count)]
    for name in names:
        path = root / "clips" / f"{name}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(rng.randbytes(rng.randint(60_000, 160_000)))
    (root / "train.txt").write_text("\n".join(names))


class Clips(Dataset):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.names = (root / "train.txt").read_text().split()

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: int) -> int:
        return zlib.crc32((self.root / "clips" / f"{self.names[number]}.bin").read_bytes())


def train(root: Path) -> None:
    torch.manual_seed(0)
    loader = DataLoader(Clips(root), batch_size=32, shuffle=True, num_workers=2)
    for epoch in range(2):
        checksum = 0
        for batch in loader:
            checksum = zlib.crc32(batch.numpy(), checksum)
            time.sleep(STEP_SECONDS)
        print(f"epoch {epoch} checksum {checksum}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--generate", type=int, metavar="COUNT", help="write so many files and stop")
    args = parser.parse_args()
    if args.generate:
        generate(args.data, args.generate)
    else:
        train(args.data)
