"""The agent under the plugin: started by the extern step, or by a later step if that one is gone."""

import contextlib
import dataclasses
import os
import re
import select
import signal
import sys
import threading
import time
from typing import TYPE_CHECKING

from stager.job.session import Job
from stager.settings.config import load_config
from stager.settings.request import Request, parse_wait
from stager.slurm.job_record import JobRecord
from stager.slurm.store_variables import StoreVariables
from stager.store.index import AgentState
from stager.util.errors import StagerError, unstaged_warning
from stager.util.units import count

if TYPE_CHECKING:
    from stager.job.backends import Deliver

_EXTERN_STEP_SECONDS = 5
_STARTED, _LEFT_TO_STEPS = "agent-started", "agent-left-to-steps"


def exit_with(lifeline: int) -> None:
    """End this process and its children when the extern slurmstepd is gone."""

    def watch() -> None:
        select.select([lifeline], [], [])
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def run_agent(job: Job, record: JobRecord, site_file: str) -> None:
    variables = StoreVariables(job, record.task)
    if not record.task and _marked(job, _LEFT_TO_STEPS):  # that step may have sent its variables before we listened
        return
    if not (job.locks.hold() and job.locks.become_agent()):
        return
    job.index.agent.heartbeat = int(time.time())
    _mark(job, _STARTED)
    from stager.job.agent import serve

    def prepare(request: Request) -> Request:
        if any(map(_names_objects, request.profiles)):  # first, or a node that has no step yet could claim the planning
            variables.receive()
        return _prepare(request, job, record, site_file)

    serve(job.folder, prepare, _broadcaster(job, record), variables.receive)


def _names_objects(profile: str) -> bool:
    """Whether it is a URL, or a list that has one in any column near its start."""
    with contextlib.suppress(OSError):
        if os.path.isfile(profile):
            with open(profile, "rb") as file:
                return bool(re.search(rb"(?m)^[^#\n]*://", file.read(2**16)))
    return "://" in profile


def _broadcaster(job: Job, record: JobRecord) -> "Deliver | None":
    request = job.request
    if not (request.broadcast and request.manifest and request.status_file and parse_wait(request.wait)):
        if record.options.get("broadcast", "").lower() == "yes" and request.nodes > 1:
            job.post("warning: a broadcast needs a pack, --stage-wait and a home folder, so none takes place")
        return None
    from stager.slurm.broadcast import Broadcast

    return lambda backend: Broadcast(job, record, backend).start()


def leave_to_steps(job: Job) -> None:
    _mark(job, _LEFT_TO_STEPS)


def dismiss_agent(job: Job) -> None:
    """The job reads no more, so the source is spared at once, however long Slurm takes to end the job."""
    leave_to_steps(job)  # a step that the script left running must not report a death
    job.stop_agent()


def agent_died(job: Job) -> bool:
    return _marked(job, _STARTED) and not job.agent_alive() and not _marked(job, _LEFT_TO_STEPS)


def ensure_agent(job: Job, site_file: str) -> None:
    """The first step starts beside the agent that the plugin starts, and gives that one time."""
    deadline = time.monotonic() + _EXTERN_STEP_SECONDS
    while not (_marked(job, _STARTED) or _marked(job, _LEFT_TO_STEPS)) and time.monotonic() < deadline:
        time.sleep(0.005)
    if job.agent_alive() or job.index.agent.state == AgentState.DEGRADED:
        return
    if not _marked(job, _STARTED):
        leave_to_steps(job)
    job.index.agent.heartbeat = int(time.time())
    command = [sys.executable, "-I", "-m", "stager.slurm.hooks", "restart", site_file]
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in (1, 2, 3)]
    os.posix_spawn(command[0], command, os.environ, file_actions=quiet, setpgroup=0)


def _mark(job: Job, name: str) -> None:
    os.close(os.open(f"{job.folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600))


def _marked(job: Job, name: str) -> bool:
    return os.path.exists(f"{job.folder}/{name}")


def _prepare(request: Request, job: Job, record: JobRecord, site_file: str) -> Request:
    """Runs beside the job, just before planning."""
    if request.status_file and not record.directory.claim_planning(record.node):
        return dataclasses.replace(request, plans_for_all=False)
    if request.manifest:
        job.post(f"staging the manifest {request.manifest}")
    elif request.profiles:
        job.post(f"planning from {request.profiles[0]}")
    elif job.index.agent.first_run:
        try:
            return dataclasses.replace(request, fallback_profiles=_site_logs(job, record, site_file))
        except (StagerError, OSError) as error:  # an empty plan still goes out to the nodes that wait for one
            job.post(unstaged_warning(error))
    return request


def _site_logs(job: Job, record: JobRecord, site_file: str) -> tuple[str, ...]:
    from stager.slurm.discovery import find_logs
    from stager.slurm.facts import batch_script
    from stager.store.scratch import expand

    if not ((template := load_config(site_file).darshan_logs) and (script := batch_script(record.job_id))):
        return ()
    folder = expand(template, os.environ)
    found = find_logs(folder, os.environ["USER"], script)
    if not found.logs and found.damaged:
        raise StagerError(f"no profile was found, and {found.damaged[0]} is damaged", "name one with --stage-profile")
    if not found.logs:
        return ()
    runs = ", ".join(f"job {run}" for run in found.jobs)
    job.post(f"planning from {count(len(found.logs), 'Darshan log')} of {runs}, such as {found.logs[0]}")
    return tuple(found.logs)
