"""A Slurm job's folder on this node: making it, finding it again, and removing it."""

import contextlib
import dataclasses
import os
import re
import time

from stager.agent.job import Job
from stager.config import Config, load_config
from stager.errors import StagerError
from stager.slurm.board import forget_old_jobs
from stager.slurm.ticket import Ticket
from stager.staging.scratch import choose_tiers, expand, known_folders

_EXTERN_STEP_SECONDS = 3


def _key(ticket: Ticket) -> str:
    return f"job-{ticket.board.name}"


def find_job(ticket: Ticket, site_file: str) -> Job | None:
    with contextlib.suppress(OSError):
        scratch = os.path.dirname(os.readlink(ticket.board.folder_link(ticket.node)))
        if scratch and (job := Job.find([scratch], _key(ticket))):
            return job
    return Job.find(known_folders(load_config(site_file).scratch), _key(ticket))


def join_job(ticket: Ticket, site_file: str) -> Job:
    """For a step. The first starts beside the extern step, and leaves it the work of making the folder."""
    link = ticket.board.folder_link(ticket.node)
    deadline = time.monotonic() + (_EXTERN_STEP_SECONDS if ticket.board.create() else 0)
    while not os.path.lexists(link) and time.monotonic() < deadline:
        time.sleep(0.005)
    return open_job(ticket, site_file)


def open_job(ticket: Ticket, site_file: str) -> Job:
    link = ticket.board.folder_link(ticket.node)
    folder = "nowhere"  # which tells the steps not to wait
    try:
        job = find_job(ticket, site_file) or _make_job(ticket, site_file)
        folder = job.folder
        return job
    finally:
        with contextlib.suppress(OSError):
            ticket.board.create()
            os.symlink(folder, link)


def _make_job(ticket: Ticket, site_file: str) -> Job:
    from stager.slurm.facts import job_facts
    from stager.slurm.request import make_request

    config = load_config(site_file)
    _require_taking_part(ticket, config)
    facts = job_facts(ticket.slurm)
    request = make_request(ticket.options, ticket.submit_folder, facts, config)
    board = ticket.board
    if board.create():
        shared_plan = board.plan if facts.nodes > 1 else None
        request = dataclasses.replace(request, status_file=board.summary_file(ticket.node), shared_plan=shared_plan)
    missing = _missing_job_scratch(config)
    job = Job.open(
        request, choose_tiers(config.scratch, budget=request.budget, memory_limit=facts.memory), _key(ticket)
    )
    links = {f"{job.folder}/ticket": ticket.slurm["STAGER_TICKET"]}
    links |= {f"{job.folder}/made-{number}": folder for number, folder in missing.items()}
    for link, target in links.items():
        with contextlib.suppress(OSError):
            os.symlink(target, link)
    return job


def _require_taking_part(ticket: Ticket, config: Config) -> None:
    if not config.enabled:
        raise StagerError("the site has switched off staging")
    partition = ticket.slurm.get("SLURM_JOB_PARTITION")
    if config.partitions and partition not in config.partitions:
        raise StagerError(f"the site stages in {', '.join(config.partitions)}, and not in the partition {partition}")


def _missing_job_scratch(config: Config) -> dict[int, str]:
    """Tiers such as /local/$SLURM_JOB_ID that stager is about to make, and that no later job would use."""
    missing = {}
    for number, tier in enumerate(config.scratch):
        with contextlib.suppress(StagerError):
            path = expand(tier.path, os.environ)
            if re.search("SLURM_JOB_?ID[^/]*$", tier.path) and not os.path.lexists(path):
                missing[number] = path
    return missing


def end_job(ticket: Ticket, site_file: str) -> None:
    import syslog

    board, outcome = ticket.board, "not staged"
    if job := find_job(ticket, site_file):
        made = [os.readlink(entry) for entry in os.scandir(job.folder) if entry.name.startswith("made-")]
        summary = job.finish()
        for folder in made:
            with contextlib.suppress(OSError):  # the job has put files of its own there
                os.rmdir(folder)
        counts = ("staged_files", "staged_bytes", "hits", "misses", "failed_files")
        outcome = " ".join(f"{name}={getattr(summary, name)}" for name in counts)
    syslog.openlog("stager")
    syslog.syslog(syslog.LOG_INFO, f"job={ticket.job_id} uid={os.getuid()} {outcome}")
    with contextlib.suppress(OSError):
        os.unlink(board.folder_link(ticket.node))
    if board.planner() == ticket.node:
        for path in (board.plan, f"{board.plan}.limits"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
        forget_old_jobs()
