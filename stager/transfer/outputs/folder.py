"""A node's folder for a job's outputs. No clean-up takes it: only a finished drain removes it. See docs/formats.md."""

import contextlib
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from stager.settings.request import history_root
from stager.transfer.outputs.tree import HIDDEN, Tree, remove_tree
from stager.transfer.outputs.writers import Writers
from stager.util.atomic import private
from stager.util.errors import StagerError, refuse_newer

VERSION = 1
_OWN_NAMES = re.compile(
    r"about\.json|requests|making|drain|writers|reserve|files|files-swapped-\d+|journal(\.new)?|released|new|canary"
    r"|(un)?watched"
)


class Notice(NamedTuple):
    """Left in the user's home for each folder that is not drained, so that it is found from any node."""

    node: str
    folder: str
    destination: str

    @property
    def path(self) -> Path:
        return _notices() / f"{zlib.crc32(os.fsencode(self.node)):08x}{os.path.basename(self.folder)}.json"


def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _notices() -> Path:
    return Path(history_root()).with_name("outputs")


def notices() -> Iterator[Notice]:
    for path in sorted(_notices().glob("*.json")):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            about = json.loads(path.read_text())
            yield Notice(*(str(about[key]) for key in Notice._fields))


def folder_name(key: str) -> str:
    return f"{HIDDEN}{os.geteuid()}-{key}.undrained"


def folders_on_this_node(scratch: Iterable[str]) -> list[str]:
    """This user's, whether in use or left by a dead job."""
    found = [notice.folder for notice in notices() if notice.node == os.uname().nodename]
    found += [str(path) for place in scratch for path in Path(place).glob(folder_name("*"))]
    return [path for path in dict.fromkeys(found) if os.path.exists(f"{path}/about.json")]


class OutputFolder:
    def __init__(self, path: str) -> None:
        self.path = path
        if os.lstat(path).st_uid != os.geteuid():
            raise StagerError(f"{path} is in the way: it is another user's")
        try:
            about = json.loads(Path(path, "about.json").read_text())
            refuse_newer(path, "output folder", about["version"], VERSION)
            self.key: str = about["key"]  # the same for all who share the folder
            self.job: str | None = about["job"]  # names a job with several nodes
            self.tree = Tree(about["destination"], about["id"], None if self.job else path)
            self.notice = Notice(about["node"], path, about["destination"])
            self.survived_reboot: bool = about["boot"] != _boot()
        except (ValueError, KeyError, TypeError):
            raise StagerError(f"{path}/about.json is damaged", f"the job's files are in {path}/files") from None

    @property
    def is_ready(self) -> bool:
        """Whether a job may have written to it."""
        return os.path.lexists(f"{self.path}/{'tree' if self.job else 'journal'}")

    @classmethod
    def make(cls, path: str, destination: str, identity: str, key: str, job: str | None) -> "OutputFolder":
        """In a folder that exists and is locked."""
        about = {"version": VERSION, "id": identity, "key": key, "job": job, "boot": _boot()}
        about |= Notice(os.uname().nodename, path, destination)._asdict()
        os.mkdir(f"{path}/requests", 0o700)
        Writers.create(path)
        Path(path, "about.json").write_text(json.dumps(about))
        folder = cls(path)
        with contextlib.suppress(OSError):  # the folder is then found on its node alone
            _notices().mkdir(0o700, parents=True, exist_ok=True)
            with open(folder.notice.path, "w", opener=private) as file:
                json.dump(about, file)
        return folder

    def adopt_strays(self) -> Iterator[str]:
        """Moves into the tree what the job has put beside it, as with `$STAGER_OUTPUTS.tar`. Gives the new names."""
        for stray in (name for name in os.listdir(self.path) if not _OWN_NAMES.fullmatch(name)):
            name = self.tree.spare_name(stray)
            while os.path.lexists(f"{self.tree.files}/{name}"):
                name += "+"
            os.rename(f"{self.path}/{stray}", f"{self.tree.files}/{name}")
            yield name

    def remove(self) -> None:
        remove_tree(self.path)
        with contextlib.suppress(OSError):
            self.notice.path.unlink()
