"""Where the tests' traces are, and what they hold as plain values."""

import os
from pathlib import Path

from stager.profiles import read_profile
from stager.profiles.traces import FUNCTIONS, Operation
from tests.support import CHECKOUT
from tests.support.needs import need

TRACES = CHECKOUT / "tests/data/traces"


def public(name):
    need(os.environ.get("STAGER_TEST_TRACES"), "other projects' traces, in the folder public of STAGER_TEST_TRACES")
    return Path(os.environ["STAGER_TEST_TRACES"], "public", name)


def profile_of(*sources):
    return read_profile([str(source) for source in sources])


def transfers(source):
    """The rank, function, path, offset and bytes of each read and write, rank by rank."""
    (trace,) = profile_of(source).traces
    names = ("operation", "rank", "function", "file", "offset", "bytes")
    found = [
        (rank, FUNCTIONS[function], os.fsdecode(trace.paths[file]), offset, size)
        for calls in trace.calls()
        for operation, rank, function, file, offset, size in zip(
            *(getattr(calls, name).tolist() for name in names), strict=True
        )
        if operation in (Operation.READ, Operation.WRITE)
    ]
    return sorted(found, key=lambda each: each[0])
