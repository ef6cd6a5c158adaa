import os
import time
from pathlib import Path


def wait_until(condition, timeout=20, what=None):
    """Poll `condition()` and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what or condition}"
        time.sleep(0.02)
    return value


def now_under(top, pattern="*"):
    """Like rglob, but for a tree in use: it bears folders that vanish meanwhile."""
    paths = (Path(folder, name) for folder, folders, files in os.walk(top) for name in folders + files)
    return sorted(path for path in paths if path.match(pattern))
