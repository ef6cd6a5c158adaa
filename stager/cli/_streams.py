"""Standard streams that are closed or full must not change what a command does, nor how it exits."""

import io
import os
import sys


def prepare() -> None:
    _hold_closed()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale cannot show


def _hold_closed() -> None:
    """Else a file of stager's would take the number. A program that is started still finds the stream closed."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115


def drop_unwritable() -> None:
    """Python would try again at exit, complain, and exit 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
