import os
import stat

import pytest

from tests.support.needs import need
from tests.transfer.outputs.nodes import Nodes


@pytest.fixture
def final(tmp_path):
    (tmp_path / "final").mkdir()
    return tmp_path / "final"


@pytest.fixture
def under(final, dest):
    return ["run", "--outputs", final, "--dest", dest, "--"]


@pytest.fixture
def nodes(tmp_path, final):
    need(os.geteuid() == 0, "root, for a mount namespace for each node")
    return Nodes(tmp_path / "nodes", final)


def shell(script):
    return ["sh", "-ec", f'cd "$STAGER_OUTPUTS"; {script}']


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def tree(root, times=False):
    """Each name with its mode, contents, and the other names of the same file."""
    paths = sorted(root.rglob("*"))
    names = {}
    for path in paths:
        names.setdefault(path.lstat().st_ino, []).append(str(path.relative_to(root)))
    return {
        str(path.relative_to(root)): (
            status.st_mode,
            os.readlink(path) if path.is_symlink() else path.read_bytes() if stat.S_ISREG(status.st_mode) else None,
            names[status.st_ino],
            status.st_mtime_ns if times or status.st_mtime < 1.6e9 else None,
        )
        for path in paths
        for status in [path.lstat()]
    }
