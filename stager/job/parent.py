"""The supervisor's line to the job's parent, `native/parent.c`, which describes the protocol."""

import contextlib
import functools
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from stager.installation import bundled

_VARIABLE = "STAGER_PARENT"
_TICK_MS = 250
_RENEWAL_SECONDS = 20


def _start_parent() -> NoReturn:
    """For `python -m stager`. Python's own changes to the process are undone, as far as they can be known."""
    with open("/proc/self/environ", "rb") as file:
        given = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(bundled("stager-parent"), ["stager", "--supervisor", sys.executable, *sys.orig_argv[1:]], given)


class Parent:
    def __init__(self) -> None:
        if _VARIABLE not in os.environ:
            _start_parent()
        self._socket, errors = map(int, os.environ.pop(_VARIABLE).split())
        os.set_inheritable(self._socket, False)
        if errors >= 0:
            os.dup2(errors, 2)
            os.close(errors)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._has_run = False
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # numpy's threads would count against the job's limits

    def _send(self, *words: str) -> None:
        with contextlib.suppress(OSError), open(self._socket, "wb", closefd=False) as stream:
            stream.write(b"".join(os.fsencode(word) + b"\0" for word in words))

    def raise_if_gone(self) -> None:
        """Before the command runs, the parent sends nothing, and a signal ends it."""
        if self._poll.poll(0):
            raise KeyboardInterrupt

    def run(self, command: Sequence[str], variables: Mapping[str, str], each_tick: Callable[[], object]) -> int:
        """Returns the exit status, or minus the signal that ended the command. Signals are the job's from here on."""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        self._has_run = True
        self._send(
            "run", str(1 + len(command)), bundled("stager-parent"), *command, *map("=".join, variables.items()), ""
        )
        while not self._poll.poll(_TICK_MS):
            each_tick()
        return int(os.read(self._socket, 16) or -signal.SIGKILL)

    def keep_waiting(self) -> None:
        """Renews the time that the parent allows for the job's end."""
        self._send("")

    def allow(self, seconds: float) -> None:
        """Adds to that time, for work that is known to be long."""

        def renew() -> None:
            for _ in range(int(seconds / _RENEWAL_SECONDS)):
                time.sleep(_RENEWAL_SECONDS)
                self.keep_waiting()

        if seconds >= _RENEWAL_SECONDS:
            threading.Thread(target=renew, daemon=True).start()

    def leave(self, command: Sequence[str], variables: Mapping[str, str]) -> NoReturn:
        """The command takes the parent's place, and no process of stager's stays."""
        self._send("leave", str(len(command)), *command, *map("=".join, variables.items()), "")
        os._exit(0)

    def exit(self, status: int) -> NoReturn:
        """Once a command was run, any `status` but 0 means that its outputs were not drained."""
        if not self._has_run:
            self._send("exit", str(status))
        os._exit(status if self._has_run else 0)


@functools.cache
def parent() -> Parent:
    return Parent()
