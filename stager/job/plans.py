"""Getting a plan into the job's index: from a manifest, from profiles, or from the node that plans for all."""

import contextlib
import itertools
import json
import os
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from stager.history import History, startup
from stager.job.learning import first_run_message
from stager.job.session import Job
from stager.settings.remap import Remap
from stager.settings.request import Request, parse_wait
from stager.sources.packs import read_plan
from stager.store.manifest import Entry, read_manifest, write_manifest
from stager.store.memory import memory_limit
from stager.store.scratch import UNLIMITED
from stager.store.table import publish_plan
from stager.transfer.bandwidth import Bandwidth
from stager.transfer.warming import Warmer
from stager.util.errors import StagerError
from stager.util.mounts import exists_now

if TYPE_CHECKING:
    from stager.profiles import Profile

SHARED_PLAN_SECONDS = 300
_WARMING_THREADS = 32


def _publish(job: Job, chosen: Iterable[Entry], overflow: Iterable[Entry] = ()) -> None:
    if not publish_plan(job.index, chosen, overflow, job.request.immutable):
        job.post(
            "warning: the list names far more files than its first lines suggest, so the last stay on the source; "
            "make a manifest of it with `stager plan`"
        )


def _share(job: Job, path: str, entries: Iterable[Entry], chosen: int) -> None:
    """The manifest comes last, since the other nodes wait for it."""
    with open(f"{path}.limits", "w") as file:
        json.dump({"chosen": chosen, "size_limit": job.index.agent.size_limit}, file)
    write_manifest(path, entries)


def _take_shared_plan(job: Job, path: str) -> None:
    started = time.monotonic()
    while not exists_now(path):
        waited = time.monotonic() - started
        if waited > SHARED_PLAN_SECONDS:
            raise StagerError(f"{path}: no plan came from the node that plans in {SHARED_PLAN_SECONDS} s")
        time.sleep(min(0.05 + waited / 10, 1))
    limits = {}
    with contextlib.suppress(FileNotFoundError), open(f"{path}.limits") as file:
        limits = json.load(file)
    job.index.agent.size_limit = limits.get("size_limit", 0)
    entries = read_manifest(path)
    _publish(job, itertools.islice(entries, limits.get("chosen")), entries)


def _warm(job: Job, request: Request) -> set[bytes]:
    """Starts to warm what the last run asked of shared storage. Gives the code that it opened there."""
    uses = startup.load(History.of(request))
    memory = min(request.memory or UNLIMITED, memory_limit(os.environ)) // 2
    warmer = Warmer(memory, request.opens_per_second / request.nodes, Bandwidth(request.node_bandwidth, job.index))
    for kind, path in uses:
        if kind in (startup.LOADED, startup.OPENED_TO_UPDATE):
            warmer.read(path)
        elif kind == startup.LISTED:
            warmer.list_folder(path)
        else:
            warmer.look_up(path)
    warmer.start(min(len(uses), _WARMING_THREADS), request.start_delay)
    return {path for kind, path in uses if kind == startup.OPENED}


def _find_profile(job: Job, request: Request) -> "Profile | None":
    """A first run imports nothing heavy."""
    if request.name and not request.profiles:
        history = History.of(request)
        history.check_version()
        if runs := history.runs(request.array_task):
            from stager.history.recalling import recall

            if profile := recall(runs, request, job.post):
                return profile
            job.post(first_run_message(request.name))
    if sources := request.profiles or request.fallback_profiles:
        from stager.profiles import read_profile

        return read_profile(sources, request.remap)
    return None


def _plan_from_profile(job: Job, request: Request, profile: "Profile", shared_code: set[bytes]) -> None:
    from stager.planning.model_file import load_model
    from stager.planning.plan import make_plan
    from stager.planning.policy import load_policy

    policy = load_policy(request.policy)
    tiers, head = job.index.tiers, job.index.head  # what a plan's first part has taken is this plan's too
    plan = make_plan(
        profile,
        policy,
        budget=max(sum(tier.byte_limit - tier.bytes for tier in tiers) + head.size + head.ready_bytes, 0),
        inodes=max(sum(tier.inode_limit - tier.inodes for tier in tiers) + head.ready_files, 0),
        check_sizes=False,
        model=load_model(request.model) if policy.use_model else None,
        scratch=job.folder,
        overflow=True,
        shared_code=shared_code,
    )
    for warning in plan.warnings:
        job.post(f"warning: {warning}")
    if plan.advice:
        job.post(plan.advice)
    elif plan.gain:
        job.post(f"predicted gain: {plan.gain}")
    if plan.wait_advice and not parse_wait(request.wait):
        job.post(plan.wait_advice)
    job.index.agent.size_limit = plan.size_limit or 0
    _publish(job, plan.entries(), plan.overflow())
    if request.shared_plan:
        _share(job, request.shared_plan, itertools.chain(plan.entries(), plan.overflow()), len(plan.chosen))


def manifest_entries(job: Job, request: Request) -> Iterator[Entry]:
    entries = read_plan(request.manifest or "", job.post, job.folder)
    if not request.remap:
        yield from entries
        return
    moves = Remap(request.remap)
    yield from (Entry(moves.apply([path])[0], size) for path, size in entries)
    for warning in moves.warnings():
        job.post(f"warning: {warning}")


def load_plan(job: Job, request: Request) -> None:
    shared_code = _warm(job, request) if request.name else set()
    if request.manifest:
        _publish(job, manifest_entries(job, request))
        return
    if request.shared_plan and not request.plans_for_all:
        _take_shared_plan(job, request.shared_plan)
        return
    if request.shared_plan:
        os.makedirs(os.path.dirname(request.shared_plan), 0o700, exist_ok=True)
    try:
        if profile := _find_profile(job, request):
            _plan_from_profile(job, request, profile, shared_code)
        else:
            _publish(job, ())
    finally:
        if request.shared_plan and not os.path.exists(request.shared_plan):  # the other nodes must not wait in vain
            write_manifest(request.shared_plan, ())
