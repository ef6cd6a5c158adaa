"""NumPy's zip of arrays, in which recordings and the history are saved."""

import zipfile
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

# What reading a damaged one may raise.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, TypeError, ValueError)


def write_arrays(file: BinaryIO, arrays: Mapping[str, NDArray[Any]]) -> None:
    """As `numpy.savez_compressed`, which has no setting for speed."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(array, order="C"))


def join_paths(paths: Iterable[bytes]) -> NDArray[np.uint8]:
    return np.frombuffer(b"\0".join([*paths, b""]), np.uint8)


def split_paths(joined: NDArray[np.uint8]) -> list[bytes]:
    return joined.tobytes().split(b"\0")[:-1]
