#!/usr/bin/env python3
"""Train on torchvision's ImageFolder. The program knows nothing of stager.

python image_folder.py data --generate 5000
stager run --name pictures -- python image_folder.py data
"""

import argparse
import random
from pathlib import Path

import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

CLASSES = 10


def generate(root: Path, count: int) -> None:
    rng = random.Random(0)
    for number in range(count):
        folder = root / f"class{number % CLASSES}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.frombytes("RGB", (160, 160), rng.randbytes(160 * 160 * 3)).save(folder / f"{number:06d}.jpg", quality=90)


def train(root: Path) -> None:
    torch.manual_seed(0)
    steps = [transforms.RandomResizedCrop(64), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    loader = DataLoader(datasets.ImageFolder(root, transforms.Compose(steps)), 32, shuffle=True, num_workers=2)
    model = nn.Sequential(nn.Conv2d(3, 8, 4, stride=4), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 16 * 16, CLASSES))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    for epoch in range(2):
        total = 0.0
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item()
        print(f"epoch {epoch} loss {total / len(loader)!r}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--generate", type=int, metavar="COUNT", help="write so many pictures and stop")
    args = parser.parse_args()
    if args.generate:
        generate(args.data, args.generate)
    else:
        train(args.data)
