"""Making emulated storage hang. A request that its server has taken by then cannot be killed, as on Lustre."""

import os
import signal
from contextlib import contextmanager

from tests.support.commands import run


@contextmanager
def hung(mount):
    (server,) = map(int, run("pgrep", "-f", f"slowfs-.* {mount.path}$").stdout.split())
    os.kill(server, signal.SIGSTOP)
    try:
        yield server
    finally:
        os.kill(server, signal.SIGCONT)
