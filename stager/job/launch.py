"""Starting an agent's process.

It gets a process group of its own, which keeps Ctrl-C away. A session would too, but the kernel gives each session
an equal share of the processor, and the copier's low priority would count for nothing.
"""

import importlib
import os
import sys

from stager.store.index import JOB_VARIABLE, RECORD_VARIABLE

_AGENT = "stager.job.agent"


def spawn_agent(folder: str) -> int:
    withheld = ("LD_PRELOAD", JOB_VARIABLE, RECORD_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(withheld)}
    # Not `-m`, which would put the job's working folder first on the module path.
    start = f"import sys; sys.path[:] = {sys.path!r}; import {_AGENT} as agent; agent.main(sys.argv[1])"
    streams = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)]
    command = [sys.executable, "-c", start, folder]
    return os.posix_spawn(command[0], command, environment, file_actions=streams, setpgroup=0)


def fork_agent(folder: str) -> int:
    if child := os.fork():
        return child
    try:
        os.setpgid(0, 0)
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nothing, stream)
        importlib.import_module(_AGENT).main(folder)
        os._exit(0)
    finally:
        os._exit(1)
