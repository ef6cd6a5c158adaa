"""`stager stage`: copy a manifest's files, and leave them for a `Resolver`."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable

from stager.job.agent import stall_detector, start_copier
from stager.job.progress import progress_bar
from stager.job.session import Job
from stager.job.summary import failures
from stager.settings.config import load_config
from stager.settings.request import Request
from stager.sources.packs import read_plan
from stager.store.index import State, manifest_key
from stager.store.pack_names import as_tar
from stager.store.scratch import choose_tiers
from stager.util.errors import StagerError, say
from stager.util.paths import refuse_stream, working_folder
from stager.util.units import count, format_size

_FAILURES_NAMED = 20
_LEFT = (State.NO_SPACE, State.PLANNED, State.CHANGED, State.UNSETTLED)  # not copied, though nothing failed


def _copy(job: Job, update: Callable[[], None]) -> None:
    copier = start_copier(job)
    import asyncio

    stalled = stall_detector(job)
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)  # a copy that hangs is left behind on purpose
    copying = loop.create_task(copier.run(until_settled=True))
    while not loop.run_until_complete(asyncio.wait([copying], timeout=0.1))[0]:
        update()
        if stalled():
            stuck = (number for number in range(len(job.index.entries)) if job.index.state(number) == State.COPYING)
            name = os.fsdecode(job.index.source_path(next(stuck, 0)))
            raise StagerError(f"{name}: the source does not answer", "run the same command again to go on")
    copying.result()


def _open(manifest: str, dest: str, budget: int | None) -> Job:
    refuse_stream(manifest)
    if not as_tar(manifest):  # which is listed later, and only once
        read_plan(manifest, say)
    config = load_config()
    with contextlib.suppress(FileExistsError):
        os.makedirs(dest)
    tiers = choose_tiers(dest=dest, budget=budget)
    request = Request(
        manifest=os.path.join(working_folder(), os.path.expanduser(manifest)),
        opens_per_second=config.opens_per_second,
        bytes_per_second=config.bytes_per_second,
        coherent_mounts=config.coherent_mounts,
        immutable=config.immutable,
        keep=True,
    )
    job = Job.open(request, tiers, manifest_key(manifest))
    job.request = request  # what was asked now counts, not what was asked when the folder was made
    if job.index.has_table():
        room = job.index.tiers[0]
        room.byte_limit = tiers[0].byte_limit + (room.bytes if budget is None else 0)
        room.inode_limit = tiers[0].inode_limit + room.inodes
    while not job.locks.become_agent():  # another `stager stage` is at it
        time.sleep(0.1)
    return job


def stage_only(manifest: str, dest: str, budget: int | None) -> int:
    os.umask(0o077)
    job = _open(manifest, dest, budget)
    index = job.index
    index.agent.hurry_until = 2**62
    copied_before = index.head.copied_files
    job.begin_step()
    try:
        with progress_bar(index) as update:
            _copy(job, update)
    finally:
        if not index.has_table():
            job.remove()

    for note in job.take_messages():
        say(note)
    summary, states = job.summary(), index.tally()
    for failure in itertools.islice(failures(index), _FAILURES_NAMED):
        say(f"could not copy {failure}")
    if summary.failed_files > _FAILURES_NAMED:
        say(f"could not copy {count(summary.failed_files - _FAILURES_NAMED, 'more file')}")
    if left := sum(states[state] for state in _LEFT):
        first = next(number for number in range(len(index.entries)) if index.state(number) in _LEFT)
        if index.state(first) in (State.CHANGED, State.UNSETTLED):
            why = "it changed while it was copied"
        elif states[State.NO_SPACE]:
            why = f"no room in {format_size(index.tiers[0].byte_limit)} on {dest}"
        else:
            why = "not copied"
        say(f"{count(left, 'file')} stayed on the source, such as {os.fsdecode(index.source_path(first))}: {why}")
    say(
        f"{summary.local_files:,} of {count(summary.planned_files, 'file')} ({format_size(summary.local_bytes)}) "
        f"are in {job.folder}; {summary.staged_files - copied_before:,} copied now"
    )
    within_budget = budget is not None and not states[State.CHANGED] and not states[State.UNSETTLED]
    return 1 if summary.failed_files or (left and not within_budget) else 0
