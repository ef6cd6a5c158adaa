"""What may stand in a manifest's place: a pack's folder, or `TAR=FOLDER`."""

import os
from typing import NamedTuple

from stager.util.errors import StagerError

PACK_MANIFEST = "manifest"
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"PK\x03\x04", b"7z\xbc\xaf")


class Tar(NamedTuple):
    path: str
    folder: str  # where its members would lie if it were unpacked

    def identity(self) -> bytes:
        """Differs once the tar is another, or stands for another folder."""
        status = os.stat(self.path)
        return os.fsencode(f"{self.path}\0{self.folder}\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")


def as_tar(name: str | os.PathLike[str]) -> Tar | None:
    """Either name may hold `=` too, so the file system decides where the first ends."""
    name = os.path.expanduser(name)
    if "=" in name and not os.path.exists(name):
        for place, char in enumerate(name[:-1]):
            if char == "=" and os.path.isfile(name[:place]):
                return Tar(os.path.realpath(name[:place]), os.path.abspath(os.path.expanduser(name[place + 1 :])))
    return None


def refuse_compressed(path: str) -> None:
    with open(path, "rb") as file:
        start = file.read(512)
    if start.startswith(_COMPRESSED) and start[257:262] != b"ustar":
        raise StagerError(
            f"{path} is a compressed archive, in which no file can be reached without reading all before it",
            "unpack it, and make a pack with `stager plan FOLDER -o MANIFEST` and `stager pack MANIFEST -o DIR`",
        )


def is_pack(name: str) -> bool:
    return os.path.isdir(name) or as_tar(name) is not None


def manifest_file(name: str | os.PathLike[str]) -> str:
    """The manifest inside a pack's folder, or else the name itself."""
    name = os.path.expanduser(name)
    return os.path.join(name, PACK_MANIFEST) if os.path.isdir(name) else name
