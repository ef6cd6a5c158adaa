"""For code that runs as a staged job. It waits for copies, so that no test depends on who is faster."""

import itertools
import os
import random
import signal
import time

import stager
from stager.client.resolver import job_index
from stager.store.index import State
from tests.support.waiting import wait_until

__all__ = ["await_copy", "is_local", "itertools", "job_index", "kill_agent", "os", "read", "shuffled", "stager", "time"]


def shuffled(items, seed):
    return random.Random(seed).sample(items, len(items))


def is_local(path):
    number = job_index().find(os.fsencode(path))
    return number is not None and job_index().state(number) == State.READY


def await_copy(path):
    wait_until(lambda: is_local(path), 60, f"a copy of {path}")
    return path


def read(path):
    with open(path, "rb") as file:
        return file.read()


def kill_agent():
    from stager.store.locks import Locks

    os.kill(Locks(job_index().folder).agent(), signal.SIGKILL)
