"""Run stager and other programs as a user would."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import CHECKOUT, waiting
from tests.support.needs import need

# Before a command, this holds root to the modes of files, like any user.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def run(*command, check=True, env=None, **options):
    """Run to the end with the output captured as text. `env` adds to the environment; `check` demands exit 0."""
    options = {"capture_output": True, "errors": "surrogateescape", "timeout": 240} | options
    words = [word if isinstance(word, bytes) else str(word) for word in command]
    added = {name: str(value) for name, value in (env or {}).items()}
    result = subprocess.run(words, env=os.environ | added, **options)
    assert not check or result.returncode == 0, f"{words} exited {result.returncode}:\n{result.stdout}{result.stderr}"
    return result


def tool(name):
    """A program from the prefix that STAGER_TEST_TOOLS names, or None."""
    prefix = os.environ.get("STAGER_TEST_TOOLS")
    program = prefix and Path(prefix, "bin", name)
    return program if program and program.exists() else None


@pytest.fixture(scope="session")
def stager():
    """`stager(*args, check=True, env={...}, cwd=...)` gives the completed process."""
    return lambda *args, **options: run(sys.executable, "-m", "stager", *args, **options)


@pytest.fixture(scope="session")
def wait_until():
    return waiting.wait_until


@pytest.fixture
def torch_python(monkeypatch):
    """An interpreter that imports both torch and this checkout."""
    python = sys.executable if importlib.util.find_spec("torch") else tool("python")
    need(python, "PyTorch, in this Python or in the prefix that STAGER_TEST_TOOLS names")
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT), prepend=os.pathsep)
    return str(python)
