import os
import sqlite3
import sys

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

ARRAY = np.arange(30_000, dtype=np.uint8).reshape(100, 100, 3)
TABLE = pa.table({"number": range(1000)})
ODD_NAMES = [b"with space", b"new\nline", b"\xff\xfe", "ünï".encode(), b"-rf", b"a[1]*", b"x (deleted)", b"n" * 255]

# How the job gets from a path to what it hands its reader.
WAYS = {
    "preload": ((), "source = str"),
    "resolve": (("--no-preload",), "from stager import resolve as source"),
    "open": (("--no-preload",), "import stager; source = lambda path: stager.open(path, 'rb')"),
    "resolve-and-preload": ((), "from stager import resolve as source"),
}
BY_PATH = ("preload", "resolve")


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["x"] = ARRAY


def write_sqlite(path):
    database = sqlite3.connect(path)
    database.executescript("create table t(x); insert into t values (1), (2)")
    database.close()


def write_npy(path):
    with path.open("wb") as file:
        np.save(file, ARRAY)


def write_parquet(path):
    pq.write_table(TABLE, path)


READERS = {
    "open": (write_npy, "open(it, 'rb').read()", BY_PATH),
    "pathlib": (write_npy, "import pathlib; pathlib.Path(it).read_bytes()", BY_PATH),
    "pillow": (
        lambda path: Image.fromarray(ARRAY).save(path, "PNG"),
        "from PIL import Image; Image.open(it).tobytes()",
        (*BY_PATH, "open"),
    ),
    "numpy": (write_npy, "import numpy; numpy.load(it).tobytes()", (*BY_PATH, "open")),
    "numpy-mmap": (write_npy, "import numpy; numpy.load(it, mmap_mode='r').tobytes()", BY_PATH),
    "h5py": (write_hdf5, "import h5py; h5py.File(it, 'r')['x'][:].tobytes()", ("preload", "open")),
    "pyarrow": (
        write_parquet,
        "import pyarrow.parquet as pq; pq.ParquetFile(it).read().to_pydict()",
        (*BY_PATH, "open"),
    ),
    "pyarrow-mmap": (write_parquet, "import pyarrow; pyarrow.memory_map(it).read()", BY_PATH),
    "sqlite": (
        write_sqlite,
        "import sqlite3; sqlite3.connect(f'file:{it}?mode=ro', uri=True).execute('select * from t').fetchall()",
        ("preload",),
    ),
    "samestat": (
        write_npy,
        "import os; file = open(it); os.stat(it)[:7], os.fstat(file.fileno())[:7]",
        ("preload", "resolve-and-preload"),
    ),
}


def python(way, reader):
    *setup, result = reader.split("; ")
    lines = ["import sys", WAYS[way][1], "for path in sys.argv[1:]:", " it = source(path)"]
    return sys.executable, "-c", "\n".join([*lines, *(f" {line}" for line in setup), f" print(repr(({result})))"])


@pytest.mark.parametrize(("name", "way"), [(name, way) for name, (*_, ways) in READERS.items() for way in ways])
def test_reader(hits, tmp_path, name, way):
    write, reader, _ = READERS[name]
    path = tmp_path / "sample"
    write(path)
    assert hits([path], *python(way, reader), path, flags=WAYS[way][0]) >= 1


@pytest.mark.parametrize("way", BY_PATH)
def test_odd_names_and_relative_paths(hits, tmp_path, way):
    folder = tmp_path / "odd data"
    folder.mkdir()
    names = [os.fsdecode(name) for name in ODD_NAMES]
    for name in names:
        (folder / name).write_bytes(os.fsencode(name))
    paths = [spelling + name for name in names for spelling in ("", "./", "../odd data//")]
    job = python(way, READERS["open"][1])
    assert hits([folder / name for name in names], *job, *paths, flags=WAYS[way][0], cwd=folder) == len(paths)


def test_hdf5_still_refuses_a_second_writer(hits, tmp_path):
    path = tmp_path / "sample.h5"
    write_hdf5(path)
    script = "import h5py, sys\nfile = h5py.File(sys.argv[1], 'r')\ntry: h5py.File(sys.argv[1], 'a')\n"
    assert hits([path], sys.executable, "-c", script + "except OSError: print('refused')", path) >= 1
