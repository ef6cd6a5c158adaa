"""Looking after the agent from `stager run`, while the command runs."""

import contextlib
import importlib
import math
import os
import resource
import signal
import time

from stager.job.session import Job
from stager.store.index import AgentState
from stager.util.errors import say

_RESTARTS = 3


class Supervisor:
    """Passes on the agent's messages, and replaces it when it dies."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._deaths = 0
        # numpy ends its process if it cannot map its buffers.
        may_load = job.request.name and resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY
        self._load_learning_at = time.monotonic() + 1 if may_load else math.inf

    def tick(self) -> None:
        job = self._job
        if time.monotonic() > self._load_learning_at:  # so that the job's end need not wait for numpy to load
            self._load_learning_at = math.inf
            with contextlib.suppress(Exception):  # the job's end tries again, and says why
                importlib.import_module("stager.history.learning")
        with contextlib.suppress(OSError):
            for message in job.take_messages():
                say(message)
            if job.started_agent:
                changed, status = os.waitpid(job.started_agent, os.WNOHANG | os.WUNTRACED)
                if changed and os.WIFSTOPPED(status):
                    job.report_fault("the copier was stopped")
                elif changed:
                    job.started_agent = None
                    self._replace(os.waitstatus_to_exitcode(status))
            elif not self._deaths and job.locks.folder_stands():
                job.ensure_agent()  # the task that started it may have left

    def _job_is_ending(self) -> bool:
        time.sleep(0.1)  # Slurm signals a job's processes one by one
        return signal.SIGTERM in signal.sigpending()

    def _replace(self, status: int) -> None:
        if status == 0:  # another task's agent was first
            return
        self._deaths += 1
        if status == -signal.SIGTERM and self._job_is_ending():
            return
        if self._job.locks.folder_stands():
            cause = f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"
            self._job.report_fault(f"the copier {cause}")
        if self._deaths <= _RESTARTS:
            self._job.ensure_agent()
        else:
            self._job.index.agent.state = AgentState.DEGRADED
