"""Real programs under MPI, each with groups of like files. They need Debian's mpi4py, parallel h5py and LAMMPS.

`mpirun python3 -m benchmarks.prediction_mpi SET write|read ROOT` prints the seconds of each group as JSON.
The model was developed against the set `development`. Change nothing in it for the sake of `held-out`.
"""

import gzip
import importlib
import os
import pickle
import random
import sys
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.prediction_groups import Action, Group, between, noise, shapes, time_groups

MPI: Any = None  # importing it starts MPI
Program = Callable[[int, int], tuple[Action, Action]]


def own(path: Path) -> str:
    return f"{path}.{MPI.COMM_WORLD.rank}"


def posix_per_rank(pieces: int, size: int) -> tuple[Action, Action]:
    data = noise(pieces, size)

    def write(path: Path) -> None:
        with open(own(path), "wb", buffering=0) as file:
            for piece in data:
                file.write(piece)
            os.fsync(file)

    def read(path: Path) -> None:
        with open(own(path), "rb", buffering=0) as file:
            for piece in data:
                file.readinto(piece)

    return write, read


def through_mpi_io(transfer: Callable[[Any, str], object], shared: bool = True) -> tuple[Action, Action]:
    def use(verb: str, mode: int, path: Path) -> None:
        file = MPI.File.Open(*((MPI.COMM_WORLD, str(path)) if shared else (MPI.COMM_SELF, own(path))), mode)
        transfer(file, verb)
        file.Close()

    return partial(use, "Write", MPI.MODE_CREATE | MPI.MODE_WRONLY), partial(use, "Read", MPI.MODE_RDONLY)


def mpi_io_blocks(pieces: int, size: int, strided: bool = False) -> tuple[Action, Action]:
    """Independent calls on one file."""
    data, comm = noise(pieces, size), MPI.COMM_WORLD
    places = [turn * comm.size + comm.rank if strided else comm.rank * pieces + turn for turn in range(pieces)]
    return through_mpi_io(
        lambda file, verb: [getattr(file, f"{verb}_at")(at * size, row) for at, row in zip(places, data, strict=True)]
    )


def mpi_io_per_rank(pieces: int, size: int) -> tuple[Action, Action]:
    data = noise(pieces, size)
    return through_mpi_io(lambda file, verb: [getattr(file, verb)(row) for row in data], shared=False)


def mpi_io_grid(pieces: int, size: int) -> tuple[Action, Action]:
    """Collective calls through a view: a grid is cut into columns, and stored at each step."""
    data, comm = noise(pieces, 8, size // 8), MPI.COMM_WORLD
    view = MPI.BYTE.Create_subarray([8, comm.size * size // 8], [8, size // 8], [0, comm.rank * size // 8]).Commit()

    def transfer(file: Any, verb: str) -> None:
        file.Set_view(0, MPI.BYTE, view)
        for step in data:
            getattr(file, f"{verb}_all")(step)

    return through_mpi_io(transfer)


def parallel_hdf5(pieces: int, size: int, collective: bool) -> tuple[Action, Action]:
    """A data set for each variable, with a row for each rank."""
    data, comm, h5py = noise(pieces, size), MPI.COMM_WORLD, importlib.import_module("h5py")

    def use(mode: str, path: Path) -> None:
        def transfer(rows: Any, row: Any) -> None:
            if mode == "w":
                rows[comm.rank] = row
            else:
                row[:] = rows[comm.rank]

        with h5py.File(path, mode, driver="mpio", comm=comm) as file:
            for number, row in enumerate(data):
                rows = file.require_dataset(f"variable{number}", (comm.size, size), np.uint8)
                if collective:
                    with rows.collective:
                        transfer(rows, row)
                else:
                    transfer(rows, row)

    return partial(use, "w"), partial(use, "r")


def numpy_arrays(pieces: int, size: int) -> tuple[Action, Action]:
    data = noise(pieces, size)
    return lambda path: np.save(f"{own(path)}.npy", data), lambda path: np.load(f"{own(path)}.npy")


def pickles(pieces: int, size: int, opener: Callable[..., Any] = open) -> tuple[Action, Action]:
    data = [row.tobytes() for row in noise(pieces, size)]

    def write(path: Path) -> None:
        with opener(own(path), "wb") as file:
            pickle.dump(data, file)

    def read(path: Path) -> None:
        with opener(own(path), "rb") as file:
            pickle.load(file)

    return write, read


def zip_archives(pieces: int, size: int) -> tuple[Action, Action]:
    data = [row.tobytes() for row in noise(pieces, size)]

    def write(path: Path) -> None:
        with zipfile.ZipFile(own(path), "w") as archive:
            for number, member in enumerate(data):
                archive.writestr(str(number), member)

    def read(path: Path) -> None:
        with zipfile.ZipFile(own(path)) as archive:
            for name in archive.namelist()[::-2]:
                archive.read(name)

    return write, read


def drawn(count: int, programs: dict[str, Program]) -> Iterator[Group]:
    for name, program in programs.items():
        for number, (pieces, size) in enumerate(shapes(name, count, MPI.COMM_WORLD.size)):
            yield Group(f"{name}/{number}-{pieces}x{size}B", 2 if pieces * size < 1e6 else 1, *program(pieces, size))


def lammps(count: int) -> Iterator[Group]:
    """Restart files and dumps of a crystal: by rank 0, by each rank (%), and through MPI-IO."""
    engine = importlib.import_module("lammps").lammps(cmdargs=["-log", "none", "-screen", "none", "-nocite"])
    restart = "write_restart {}", "clear\nread_restart {}"
    outputs = {
        "restart": (".bin", *restart),
        "restart-per-rank": (".%.bin", *restart),
        "restart-mpi-io": (".mpiio", *restart),
        "dump-per-rank": (".%.bin", "write_dump all custom {} id x y z vx vy vz", None),
        "dump-text": (".txt", "write_dump all atom {}", None),
    }

    def command(text: str) -> Action:
        return lambda path: engine.commands_string(text.format(path))

    for name, (suffix, write, read) in outputs.items():
        rng = random.Random(f"{name} {MPI.COMM_WORLD.size}")
        for number in range(count):
            side = round(between(rng, 6, 40))
            engine.commands_string(
                f"clear\nlattice sc 1\nregion all block 0 {side} 0 {side} 0 {side}\ncreate_box 1 all\n"
                "create_atoms 1 box\nmass 1 1\nrun 0"
            )
            yield Group(
                f"lammps-{name}/{number}-{side**3}-atoms", 1, command(write), command(read) if read else None, suffix
            )


def development() -> Iterator[Group]:
    yield from drawn(6, {"posix-per-rank": posix_per_rank, "mpi-io-blocks": mpi_io_blocks})


def held_out() -> Iterator[Group]:
    programs: dict[str, Program] = {
        "numpy": numpy_arrays,
        "pickle": pickles,
        "zipfile": zip_archives,
        "mpi-io-per-rank": mpi_io_per_rank,
    }
    if MPI.COMM_WORLD.size == 1:
        programs["gzip"] = partial(pickles, opener=partial(gzip.open, compresslevel=0))
    else:
        programs["mpi-io-strided"] = partial(mpi_io_blocks, strided=True)
        programs["mpi-io-grid"] = mpi_io_grid
        programs["hdf5-independent"] = partial(parallel_hdf5, collective=False)
        programs["hdf5-collective"] = partial(parallel_hdf5, collective=True)
    yield from drawn(4, programs)
    yield from lammps(2)


if __name__ == "__main__":
    MPI = importlib.import_module("mpi4py.MPI")
    chosen = {"development": development, "held-out": held_out}[sys.argv[1]]
    time_groups(chosen(), sys.argv[2], Path(sys.argv[3]), MPI.COMM_WORLD)
