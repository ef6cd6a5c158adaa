"""What may stand in a manifest's place: a pack's folder, or `TAR=FOLDER`."""

import os
from typing import NamedTuple

PACK_MANIFEST = "manifest"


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


def is_pack(name: str) -> bool:
    return os.path.isdir(name) or as_tar(name) is not None


def manifest_file(name: str | os.PathLike[str]) -> str:
    """Of a pack, or the file itself."""
    name = os.path.expanduser(name)
    return os.path.join(name, PACK_MANIFEST) if os.path.isdir(name) else name
