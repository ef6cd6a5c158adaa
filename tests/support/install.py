"""This checkout as users get it: built, and installed somewhere else."""

import os
import stat
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.needs import need

SYSTEM_PYTHON = "/usr/bin/python3"
_OUR_PACKAGES = Path(sysconfig.get_path("purelib")).resolve()
# pip's settings and cache lie in the real home folder, which tests otherwise do not see.
_PIP_ENVIRONMENT = {name: os.environ.get(name, "") for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME")}


def install(requirement, prefix, python=SYSTEM_PYTHON, borrow=True):
    """Install into a new world-readable venv at `prefix`.

    With `borrow`, the dependencies are those of the tests' own environment, if they fit and all can read them.
    Without it pip fetches them, and saves time by compiling nothing.
    """
    run(python, "-m", "venv", "--without-pip", prefix, umask=0o022)
    (packages,) = prefix.glob("lib/python*/site-packages")
    command = [sys.executable, "-m", "pip", "--python", prefix / "bin/python", "install", "--quiet", requirement]
    readable = all(folder.stat().st_mode & stat.S_IXOTH for folder in [_OUR_PACKAGES, *_OUR_PACKAGES.parents])
    if borrow and readable and packages.parent.name == _OUR_PACKAGES.parent.name:
        run(*command, "--no-deps", env=_PIP_ENVIRONMENT, umask=0o022, cwd=prefix)
        # A folder named in a .pth file is searched last and its own .pth files are not read: the checkout stays out.
        (packages / "borrowed.pth").write_text(f"{_OUR_PACKAGES}\n")
        (packages / "borrowed.pth").chmod(0o644)
    else:
        run(*command, *([] if borrow else ["--no-compile"]), env=_PIP_ENVIRONMENT, umask=0o022, cwd=prefix)
    return prefix


@pytest.fixture(scope="session")
def distributions(public_folder):
    """A folder with the sdist, and the wheel that was built from it."""
    folder = public_folder()
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])  # for cmake
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, CHECKOUT, env={"PATH": path}, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def wheel(distributions):
    (path,) = distributions.glob("*.whl")
    return path


@pytest.fixture(scope="session")
def installed(wheel, public_folder):
    """The prefix of an install that every user can run: `installed / "bin/stager"`, `installed / "bin/python"`."""
    need(os.path.exists(SYSTEM_PYTHON), SYSTEM_PYTHON)
    recent = run(SYSTEM_PYTHON, "-c", "import sys; sys.exit(sys.version_info < (3, 10))", check=False)
    need(recent.returncode == 0, f"Python 3.10 or later as {SYSTEM_PYTHON}")
    return install(wheel, public_folder())
