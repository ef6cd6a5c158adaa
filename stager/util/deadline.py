"""Asking a file system that may hang. Only another process can be left behind in it."""

import json
import os
import select
import signal
from collections.abc import Callable
from typing import Any


def answer_within(seconds: float, ask: Callable[[], Any]) -> Any:
    """What `ask` returns in a child process, by way of JSON. None if it fails; TimeoutError if it takes too long."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.dup2(writing, 0)
            os.closerange(1, os.sysconf("SC_OPEN_MAX"))  # whoever reads our output must not wait for this child
            os.write(0, json.dumps(ask()).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        if not select.select([pipe], [], [], seconds)[0]:
            os.kill(child, signal.SIGKILL)
            raise TimeoutError
        answer = pipe.read()
    os.waitpid(child, 0)
    return json.loads(answer or "null")
