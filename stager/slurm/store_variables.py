"""Handing the job's object-store variables to its agent, which Slurm starts without the job's environment.

They hold credentials, so they go through a socket in the job's private folder, and are never written down.
"""

import contextlib
import json
import os
import socket
from collections.abc import Iterator, Mapping

from stager.job.session import Job

_PREFIXES = ("AWS_", "AZURE_", "BOTO_", "FSSPEC_", "GCSFS_", "GOOGLE_", "HF_", "SSL_CERT_", "STORAGE_EMULATOR_HOST")
_SUFFIXES = ("_PROXY", "_proxy", "_CA_BUNDLE")


def _chosen(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value for name, value in environment.items() if name.startswith(_PREFIXES) or name.endswith(_SUFFIXES)
    }


@contextlib.contextmanager
def _address(job: Job) -> Iterator[str]:
    """By way of a descriptor, since a socket's path may have only 107 bytes."""
    folder = os.open(job.folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/store-variables"
    finally:
        os.close(folder)


def send_variables(job: Job, environment: Mapping[str, str]) -> None:
    """Every step sends them. The agent takes the first that came, if it needs any."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, _address(job) as to:
        sender.sendto(json.dumps(_chosen(environment)).encode(), socket.MSG_DONTWAIT, to)


class StoreVariables:
    """The agent's end. One that a step started has that step's environment already."""

    def __init__(self, job: Job, step_environment: Mapping[str, str]) -> None:
        self._job = job
        self._inbox: socket.socket | None = None
        os.environ.update(_chosen(step_environment))
        if not step_environment:
            with contextlib.suppress(OSError), _address(job) as address:  # a full scratch, for one
                inbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
                inbox.bind(address)
                inbox.settimeout(1)
                self._inbox = inbox

    def receive(self) -> None:
        """Waits for the job's first step on this node. fsspec reads its variables at import, so call this before."""
        while self._inbox:
            try:
                os.environ.update(json.loads(self._inbox.recv(2**20)))
            except TimeoutError:
                self._job.index.agent.progress += 1  # this is no stall
            else:
                self._inbox.close()
                self._inbox = None
