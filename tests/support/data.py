"""Data sets, manifests and slow storage."""

import itertools
import os
import random
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchmarks import slowfs as emulator
from tests.support.needs import need


@dataclass(frozen=True)
class Dataset:
    """Also a sequence of its files' paths."""

    root: Path
    names: list[str]

    @property
    def paths(self):
        return [self.root / name for name in self.names]

    def under(self, root):
        """The same files as seen elsewhere, such as through a mount."""
        return Dataset(Path(root), self.names)

    def write_list(self, path):
        path.write_bytes(b"".join(os.fsencode(file) + b"\n" for file in self))
        return path

    def __iter__(self):
        return iter(self.paths)

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        return self.paths[index]


@pytest.fixture
def dataset(tmp_path):
    """`dataset(count=20, size=4096, root=None)` writes files of distinct content; `size` may be a list of sizes."""
    serial = itertools.count()

    def make(count=20, size=4096, root=None):
        number = next(serial)
        sizes = [size] * count if isinstance(size, int) else size
        names = [f"class{index % 4}/sample{index:05d}.bin" for index in range(len(sizes))]
        data = Dataset(Path(root or tmp_path / f"data{number}"), names)
        rng = random.Random(number)
        for path, length in zip(data, sizes, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(rng.randbytes(length))
        return data

    return make


@pytest.fixture
def manifest(tmp_path):
    """`manifest(paths, path=None)` plans these files, in order, and gives the manifest's path.

    It asks each file for its size, which a slowfs mount counts; pass `(path, size)` pairs to avoid that.
    """
    from stager.store.manifest import Entry, write_manifest

    serial = itertools.count()

    def entry(item):
        file, size = item if isinstance(item, tuple) else (item, os.path.getsize(item))
        return Entry(os.fsencode(file), size)

    def make(paths, path=None):
        path = path or tmp_path / f"plan{next(serial)}.manifest"
        write_manifest(path, [entry(item) for item in paths])
        return path

    return make


@pytest.fixture
def slowfs(public_folder):
    """`slowfs(source, preset="pfs", **options)` gives a cold mount with `.path` and `.counters()`.

    With `preset=None` it only counts. Everything is unmounted when the test ends.
    """
    need(emulator.available(), emulator.REQUIREMENTS)
    with ExitStack() as mounts:

        def mount(source, preset="pfs", **options):
            source = source.root if isinstance(source, Dataset) else Path(source)
            return mounts.enter_context(emulator.mounted(preset, source, public_folder(), **options))

        yield mount
