"""Standard streams that are closed or full must not change what a command does, nor how it exits."""

import io
import os
import sys


def prepare() -> None:
    # Otherwise the next file opened would get a closed stream's descriptor. Child programs still find it closed.
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale cannot show


def drop_unwritable() -> None:
    """Discard output that cannot be flushed. Python would try again at exit, complain, and exit with 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
