"""A named job and its history. A job without a name imports none of that."""

import os
import select
import signal
import time
from collections.abc import Callable

from stager.job.environment import NOT_RECORDED
from stager.settings.request import Request
from stager.store.bindings import STARTUP_LIST_LIMIT
from stager.store.index import RECORDING, Index
from stager.util.errors import StagerError, describe
from stager.util.units import count

Post = Callable[[str], object]

_SECONDS, _BYTES_PER_SECOND = 15, 10 * 2**20  # the time allowed for learning grows with the recording


def begin(request: Request, index: Index, recovered: bool, post: Post) -> None:
    """Not left to the agent, which a short job would not wait for."""
    if not request.name:
        return
    from stager.history import History

    space = min(STARTUP_LIST_LIMIT, index.head.recording_limit // 4)  # out of the recording's share of the budget
    index.head.startup_space, index.head.recording_limit = space, index.head.recording_limit - space
    index.head.startup_began_ns = time.time_ns()
    runs = History.of(request).runs(request.array_task)
    index.agent.no_data_known = bool(runs) and not any(part.files for run in runs for part in run.parts)
    if not runs:
        index.agent.first_run = True
        post(first_run_message(request.name))
    elif recovered:
        post(f"an earlier run of '{request.name}' has only now been recorded; this one is planned from it too")


def first_run_message(name: str) -> str:
    return f"learning: '{name}' has no history in this folder, so this run is recorded for the next"


def _recorded_bytes(index: Index) -> int:
    return sum(os.lstat(entry).st_size for entry in os.scandir(f"{index.folder}/{RECORDING}"))


def check_space(request: Request, index: Index, post: Post) -> None:
    """For a job that learns after its output is closed: says now what would fail then."""
    from stager.history import History

    try:
        History.of(request).check_room(_recorded_bytes(index))
    except (StagerError, OSError) as error:
        _report_failure(index, describe(error), post)


def add_run(request: Request, index: Index, succeeded: bool, post: Post) -> None:
    """In a child with a deadline, since numpy may end its process and the home folder may hang."""
    try:
        if not os.listdir(f"{index.folder}/{RECORDING}"):
            if succeeded:
                post(f"warning: {NOT_RECORDED}")
            return
        seconds = _SECONDS + _recorded_bytes(index) / _BYTES_PER_SECOND
        ended, while_alive = os.pipe()
        if not (child := os.fork()):
            _learn_and_exit(request, index, succeeded, post)
    except OSError as error:
        _report_failure(index, describe(error), post)
        return
    os.close(while_alive)
    with open(ended) as pipe:
        waiting = select.poll()
        waiting.register(pipe)
        if not waiting.poll(seconds * 1000):
            os.kill(child, signal.SIGKILL)
            _report_failure(index, f"{request.history} does not answer", post)
        elif os.waitpid(child, 0)[1]:
            _report_failure(index, "reading the recording failed, perhaps for lack of memory", post)


def _learn_and_exit(request: Request, index: Index, succeeded: bool, post: Post) -> None:
    try:
        for stream in range(3):  # whoever reads the job's output must not wait for a process that hangs
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        from stager.history.learning import learn

        files, complete = learn(f"{index.folder}/{RECORDING}", request, index, succeeded)
        cut = "" if complete else ", until the recording ran out of room"
        post(f"recorded {count(files, 'file')} for the next run of '{request.name}'{cut}")
    except BaseException as error:
        _report_failure(index, describe(error), post)
    finally:
        os._exit(0)


def _report_failure(index: Index, cause: str, post: Post) -> None:
    if not index.agent.cause:  # or else the job has had its one warning
        post(f"warning: this run is not in the history: {cause}")
