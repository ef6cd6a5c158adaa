"""Four real programs of the development set, each with groups of like files.

`python -m benchmarks.prediction_programs write|read ROOT` prints the seconds of each group under ROOT as JSON.
"""

import io
import random
import sqlite3
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import h5py
from PIL import Image

from benchmarks.prediction_groups import KB, MB, Group, noise, time_groups


def write_image(path: Path, kind: str, side: int) -> None:
    Image.fromarray(noise(side, side, 3)).save(path, kind)


def load_image(path: Path, pixels: bool = True) -> None:
    with open(path, "rb") as file, Image.open(file) as image:  # as torchvision's loader does
        if pixels:
            image.convert("RGB")


def images() -> Iterator[Group]:
    for kind in ("JPEG", "PNG", "TIFF"):
        for side, files in ((32, 16), (128, 12), (512, 4), (1024, 2)):
            yield Group(f"images/{kind}-{side}px", files, partial(write_image, kind=kind, side=side), load_image)
    write = partial(write_image, kind="JPEG", side=1024)
    yield Group("images/JPEG-1024px-header", 8, write, partial(load_image, pixels=False))


def write_array(path: Path, row: int, rows: int, layout: str) -> None:
    options = {"plain": {}, "chunked": {"chunks": (1, row)}, "gzip": {"chunks": (4, row), "compression": "gzip"}}
    with h5py.File(path, "w") as file:
        file.create_dataset("rows", data=noise(rows, row), **options[layout])


def read_slices(path: Path, slices: int) -> None:
    with h5py.File(path) as file:
        rows = file["rows"]
        for number in random.Random(path.name).sample(range(len(rows)), slices):
            rows[number]


def arrays() -> Iterator[Group]:
    for layout in ("plain", "chunked", "gzip"):
        for row, rows, slices in ((KB, 4000, 20), (16 * KB, 400, 12), (250 * KB, 32, 3), (MB, 8, 2)):
            write = partial(write_array, row=row, rows=rows, layout=layout)
            yield Group(f"h5py/{layout}-{row // KB}kB-rows", 2, write, partial(read_slices, slices=slices))


def write_table(path: Path, page: int, value: int, rows: int) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"PRAGMA page_size = {page}")
        database.execute("CREATE TABLE samples (id INTEGER PRIMARY KEY, value BLOB)")
        database.executemany("INSERT INTO samples VALUES (?, ?)", enumerate(map(bytes, noise(rows, value))))


def look_up(path: Path, rows: int, keys: int | None) -> None:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as database:
        if keys is None:
            database.execute("SELECT value FROM samples").fetchall()
        for key in random.Random(path.name).sample(range(rows), keys or 0):
            database.execute("SELECT value FROM samples WHERE id = ?", [key]).fetchone()


def tables() -> Iterator[Group]:
    shapes = ((100, 400, 20), (100, 40_000, 20), (10 * KB, 500, 10), (MB, 6, 2), (KB, 20, None), (KB, 3000, None))
    for page in (4096, 32768):
        for value, rows, keys in shapes:
            name = f"sqlite/{page // 1024}KiB-pages-{rows}x{value}B-{'look-ups' if keys else 'scan'}"
            write = partial(write_table, page=page, value=value, rows=rows)
            yield Group(name, 2 if value * rows > MB else 8, write, partial(look_up, rows=rows, keys=keys))


def write_archive(path: Path, member: int, members: int) -> None:
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as archive:
        for number, content in enumerate(noise(members, member)):
            entry = tarfile.TarInfo(f"sample{number}")
            entry.size = member
            archive.addfile(entry, io.BytesIO(content))


def run_tar(path: Path, action: str) -> None:
    subprocess.run(["tar", action, path], stdout=subprocess.DEVNULL, check=True)


def archives() -> Iterator[Group]:
    shapes = ((2 * KB, 4, 8), (2 * KB, 16, 8), (2 * KB, 800, 2), (100 * KB, 6, 4), (100 * KB, 30, 2), (MB, 4, 2))
    for verb, action in (("stream", "-xOf"), ("list", "-tf")):
        for member, members, files in shapes:
            write = partial(write_archive, member=member, members=members)
            yield Group(f"tar/{verb}-{members}x{member // KB}kB", files, write, partial(run_tar, action=action))


GROUPS = [*images(), *arrays(), *tables(), *archives()]


if __name__ == "__main__":
    Image.init()  # so that no group pays for loading a decoder
    time_groups(GROUPS, sys.argv[1], Path(sys.argv[2]))
