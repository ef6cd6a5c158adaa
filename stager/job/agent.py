"""The agent: one process per job and node that plans, copies, reports, and cleans up if no one else does."""

import contextlib
import functools
import os
import signal
import threading
import time
from collections.abc import Callable

from stager.job.backends import Deliver, open_backends, open_pack_meanwhile, shrink_cache
from stager.job.plans import load_plan
from stager.job.session import Job, remove_abandoned
from stager.job.streaming import start_plan
from stager.settings.request import Request, parse_wait
from stager.store.folders import is_named, keep_from_purge
from stager.store.index import AgentState
from stager.store.layout import make_further_tiers
from stager.store.table import trust_mounts
from stager.transfer.copier import Caps, Copier
from stager.transfer.following import follow_open_copies
from stager.transfer.space import Space
from stager.util.errors import describe
from stager.util.watchdog import Watchdog

_WATCH_SECONDS = 0.25
_FIRST_STEP_SECONDS = 5
_TOUCH_SECONDS = 3600
_UNCAPPED = 10**6
_STALLED_COPY_SECONDS = 20
_STALLED_PLAN_SECONDS = 600

Prepare = Callable[[Request], Request]
LogIn = Callable[[], None]  # called before the copier first speaks to an object store


def _plan(job: Job, prepare: Prepare | None) -> Callable[[], None] | None:
    """Gives what finishes the plan, if only its first files are in the index."""
    if job.index.has_table() and job.index.head.is_complete:  # asking for the table maps it
        return None
    job.index.agent.state = AgentState.PLANNING
    request = prepare(job.request) if prepare else job.request
    if job.index.has_table() or start_plan(job, request):
        return functools.partial(load_plan, job, request)
    load_plan(job, request)
    return None


def _or_degrade(job: Job, work: Callable[[], None]) -> None:
    try:
        work()
    except Exception as error:
        job.report_fault(describe(error), "the job reads from the source")
        job.index.agent.state = AgentState.DEGRADED


def _copy(job: Job, prepare: Prepare | None, deliver: Deliver | None, log_in: LogIn | None) -> None:
    request = job.request
    os.chdir(request.work_folder)
    open_pack_meanwhile(request, job.index)
    make_further_tiers(job.index)
    finish_plan = _plan(job, prepare)
    if log_in and job.index.has_objects():
        log_in()
    job.index.agent.state = AgentState.COPYING
    trust_mounts(job.index, request.coherent_mounts)
    time.sleep(request.start_delay)
    backends = open_backends(request, job.index, job.post, deliver)
    files_per_second = _UNCAPPED if backends.requests_per_second else request.opens_per_second / request.nodes
    caps = Caps(files_per_second, request.node_bandwidth)
    copier = Copier(job.index, caps, backends)
    threading.Thread(target=follow_open_copies, args=(job.index,), daemon=True).start()
    copier.start()
    import asyncio

    if finish_plan:  # only now, since each file of asyncio's import would wait for this thread to give up the GIL
        threading.Thread(target=_or_degrade, args=(job, finish_plan), daemon=True).start()
    asyncio.run(copier.run())


def _keep_space(job: Job, space: Space | None) -> None:
    """Returns after one period of the watch."""
    end = time.monotonic() + _WATCH_SECONDS
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(space.tick() if space else left, left))


def _watch(job: Job, space: Space | None) -> None:
    """A thread, since planning blocks and the source may hang. It ends the process when the job is gone."""
    index, watchdog, unheld = job.index, Watchdog(), 0
    touch_at = time.monotonic() + _TOUCH_SECONDS
    while unheld < 2 or not job.locks.leave():  # twice, which leaves the job's last process time to sum up and clean
        index.agent.heartbeat = int(time.time())
        if time.monotonic() > touch_at:
            touch_at = time.monotonic() + _TOUCH_SECONDS
            for folder in job.folders:
                keep_from_purge(folder)
        resting = index.agent.state == AgentState.DEGRADED or index.agent.settled_generation == index.head.generation
        seconds = watchdog.seconds((index.head.is_complete, index.agent.progress, resting))
        stalled = not resting and seconds > (_STALLED_COPY_SECONDS if index.head.is_complete else _STALLED_PLAN_SECONDS)
        if stalled:
            job.report_fault("the source does not answer the copier")
        index.agent.stalled = stalled
        _keep_space(job, space)
        unheld = 0 if job.locks.others_hold() else unheld + 1
    try:
        job.detach()
    finally:
        os._exit(0)


def _report(job: Job, path: str) -> None:
    """Less and less often, since the file lies on shared storage."""
    saved, pause = None, 0.25
    while True:
        if saved != (saved := job.summary()):
            saved.save(path)
        time.sleep(pause)
        pause = min(pause * 1.2, 30)


def serve(
    folder: str, prepare: Prepare | None = None, deliver: Deliver | None = None, log_in: LogIn | None = None
) -> None:
    """Be the job's agent, unless it has one. Does not return otherwise."""
    job = Job(folder)
    if not job.locks.become_agent():
        return
    # Slurm sends a job's signals to all of its processes.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    os.umask(0o077)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or numpy starts a thread for each core, within the job's limits
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")  # if memory runs out, the agent goes before the job
    space = None
    if not is_named(folder, "staged-"):  # `stager stage` was asked for its copies
        with contextlib.suppress(OSError):  # the copier reports a scratch folder that is gone
            space = Space(job.index, job.request, functools.partial(shrink_cache, job.request))
    if parse_wait(job.request.wait) and not job.index.has_table():  # the first step may not be there yet
        job.index.agent.hurry_until = int(time.time()) + _FIRST_STEP_SECONDS
    watcher = threading.Thread(target=_watch, args=(job, space))
    watcher.start()
    threading.Thread(target=remove_abandoned, args=(map(os.path.dirname, job.folders), False, folder)).start()
    if job.request.status_file:
        threading.Thread(target=_report, args=(job, job.request.status_file), daemon=True).start()
    _or_degrade(job, functools.partial(_copy, job, prepare, deliver, log_in))
    watcher.join()


def main(folder: str) -> None:
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # a pipe of the job's must not stay open here
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    with open("/proc/self/comm", "w") as name:
        name.write("stager-agent")
    serve(folder)
