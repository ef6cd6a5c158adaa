#!/usr/bin/env python3
"""Train a small network on generated JPEG files. Needs torch and Pillow.

python train_images.py data --generate 2000                          # make the files, once
python train_images.py data                                          # plain
stager run --profile data -- python train_images.py data             # staged, with no change to the code
stager run --profile data --budget 4MB -- python train_images.py data --tell-order
torchrun --nproc-per-node 2 train_images.py data --tell-order        # also under stager run

Every way of running it with the same number of ranks prints the same losses.
"""

import argparse
import os
import random
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import distributed, nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler, RandomSampler

from stager.torch import StagedSampler

SHAPES = ("ellipse", "line", "rectangle")
SIDE = 32


def generate(root: Path, count: int) -> None:
    rng = random.Random(0)
    for number in range(count):
        shape = SHAPES[number % len(SHAPES)]
        image = Image.frombytes("RGB", (96, 96), rng.randbytes(96 * 96 * 3))
        corners = [rng.randint(0, 30), rng.randint(0, 30), rng.randint(60, 95), rng.randint(60, 95)]
        getattr(ImageDraw.Draw(image), shape)(corners, fill="white", width=8)
        (root / shape).mkdir(parents=True, exist_ok=True)
        image.save(root / shape / f"{number:06d}.jpg")


class Pictures(Dataset):
    def __init__(self, root: Path) -> None:
        self.paths = sorted(root.glob("*/*.jpg"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, number: int) -> tuple[torch.Tensor, int]:
        path = self.paths[number]
        with Image.open(path) as image:
            pixels = bytearray(image.convert("L").resize((SIDE, SIDE)).tobytes())
        picture = torch.frombuffer(pixels, dtype=torch.uint8).view(1, SIDE, SIDE) / 255 - 0.5
        return picture.flip(2) if torch.rand(1) < 0.5 else picture, SHAPES.index(path.parent.name)


def train(args: argparse.Namespace) -> None:
    torch.manual_seed(0)
    pictures = Pictures(args.data)
    layers = [nn.Conv2d(1, 8, 5, stride=2), nn.ReLU(), nn.Flatten(), nn.Dropout(0.1), nn.Linear(8 * 14 * 14, 3)]
    model = nn.Sequential(*layers)
    several_ranks = distributed.is_initialized()
    if several_ranks:
        model = nn.parallel.DistributedDataParallel(model)

    sampler = DistributedSampler(pictures) if several_ranks else RandomSampler(pictures)
    if args.tell_order:
        sampler = StagedSampler(sampler, pictures.paths)  # the one added line

    loader = DataLoader(
        pictures,
        batch_size=16,
        sampler=sampler,
        num_workers=args.workers,
        multiprocessing_context=args.start if args.workers else None,
        persistent_workers=args.persistent,
    )
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05)
    for epoch in range(args.epochs):
        if several_ranks:
            sampler.set_epoch(epoch)
        total = 0.0
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item()
        print(f"rank {os.environ.get('RANK', 0)} epoch {epoch} loss {total / len(loader)!r}\n", end="", flush=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--generate", type=int, metavar="COUNT", help="write so many pictures and stop")
    parser.add_argument("--tell-order", action="store_true", help="wrap the sampler in StagedSampler")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--start", choices=("fork", "spawn", "forkserver"), help="how workers are started")
    parser.add_argument("--persistent", action="store_true", help="keep the workers between epochs")
    args = parser.parse_args(argv)
    if args.generate:
        generate(args.data, args.generate)
    elif not any(args.data.glob("*/*.jpg")):
        parser.error(f"{args.data} holds no pictures; make some with --generate 2000")
    elif "RANK" in os.environ:
        distributed.init_process_group("gloo")
        train(args)
        distributed.destroy_process_group()
    else:
        train(args)


if __name__ == "__main__":
    main()
