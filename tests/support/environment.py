"""Keep the tests away from the user's home folder, job and scratch."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

SCRATCH_VARIABLES = {"TMPDIR", "LOCAL_TMPDIR", "LOCALWORKDIR"}


def _inherited(name):
    if name.startswith("STAGER_TEST_"):
        return False
    prefixes = ("STAGER_", "SLURM_", "SBATCH_", "XDG_")
    return name.startswith(prefixes) or "SCRATCH" in name or name in SCRATCH_VARIABLES


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """The test's own, empty home folder."""
    for name in filter(_inherited, list(os.environ)):
        monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    for kind, place in {
        "CACHE": ".cache",
        "CONFIG": ".config",
        "DATA": ".local/share",
        "STATE": ".local/state",
    }.items():
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(folder / place))
    # matplotlib would otherwise index the fonts anew in every test.
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path_factory.getbasetemp() / "matplotlib"))
    return folder


@pytest.fixture(scope="session")
def public_folder():
    """Make folders that other users can enter, which pytest's own are not: `public_folder()`."""
    root = Path(tempfile.mkdtemp(prefix="stager-tests-", dir="/tmp"))
    root.chmod(0o755)

    def make():
        folder = Path(tempfile.mkdtemp(dir=root))
        folder.chmod(0o755)
        return folder

    yield make
    shutil.rmtree(root)
