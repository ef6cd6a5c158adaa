"""`stager stage`: copy a manifest's files, and leave them for a `Resolver`."""

import contextlib
import itertools
import os

from stager.job.progress import progress_bar
from stager.job.session import Job
from stager.job.summary import failures
from stager.settings.request import Allocation, Request, resolve, scratch_at
from stager.sources.packs import read_plan
from stager.store.index import AgentState, State, manifest_key
from stager.store.layout import renew
from stager.store.pack_names import as_tar
from stager.store.scratch import make_place
from stager.util.errors import StagerError, say
from stager.util.paths import refuse_stream, working_folder
from stager.util.units import count, format_size

_FAILURES_NAMED = 20
_LEFT = (State.NO_SPACE, State.PLANNED, State.CHANGED, State.UNSETTLED)  # not copied, though nothing failed


def stage_only(manifest: str, dest: str, budget: int | None) -> int:
    refuse_stream(manifest)
    if not as_tar(manifest):  # which is listed later, and only once
        read_plan(manifest, lambda _: None)
    path = os.path.join(working_folder(), os.path.expanduser(manifest))
    start = working_folder() if as_tar(manifest) else "/"  # of the relative folder in TAR=FOLDER
    flags = Request(path, scratch=scratch_at(dest), budget=budget, wait="all", keep=True, work_folder=start)
    request = resolve(flags, Allocation())
    with contextlib.suppress(FileExistsError):
        make_place(dest, parents=True)
    job = Job.attach(request, manifest_key(manifest))
    index, job.request = job.index, request
    copied_before = index.head.copied_files
    try:
        if not job.agent_alive():
            renew(index, request)
        with progress_bar(index) as update:
            job.wait(update)
        if index.agent_state() != AgentState.IDLE:
            planned = range(index.head.entry_count if index.head.is_complete and index.has_table() else 0)
            stuck = (number for number in planned if index.state(number) == State.COPYING)
            name = "".join(f"{os.fsdecode(index.source_path(number))}: " for number in itertools.islice(stuck, 1))
            raise StagerError(name + index.agent.cause.decode(errors="replace"), "run the same command again to go on")
        for message in job.take_messages():
            say(message)
        return _report(job, dest, budget, copied_before)
    finally:
        job.detach()


def _report(job: Job, dest: str, budget: int | None, copied_before: int) -> int:
    index = job.index
    summary, states = job.summary(), index.tally()
    for failure in itertools.islice(failures(index), _FAILURES_NAMED):
        say(f"could not copy {failure}")
    if summary.failed_files > _FAILURES_NAMED:
        say(f"could not copy {count(summary.failed_files - _FAILURES_NAMED, 'more file')}")
    if left := sum(states[state] for state in _LEFT):
        first = next(number for number in range(index.head.entry_count) if index.state(number) in _LEFT)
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
