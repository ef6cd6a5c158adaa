"""A Slurm job's folder on this node: making it, finding it again, and removing it."""

import contextlib
import dataclasses
import os
import re
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from stager.job.session import Job
from stager.settings.config import Tier, load_config
from stager.settings.request import Allocation, resolve
from stager.slurm.job_directory import forget_old_jobs
from stager.slurm.job_record import JobRecord
from stager.slurm.options import as_flags
from stager.store.folders import remove_marked, store_path
from stager.store.scratch import expand, known_folders
from stager.util.errors import StagerError

if TYPE_CHECKING:
    from stager.slurm.facts import JobFacts

_EXTERN_STEP_SECONDS = 3
_HAS_SCRIPT = "has-script"


def _key(record: JobRecord) -> str:
    return f"job-{record.directory.name}"


def find_job(record: JobRecord, site_file: str) -> Job | None:
    with contextlib.suppress(OSError):
        scratch = os.path.dirname(os.readlink(record.directory.folder_link(record.node)))
        if scratch and (job := Job.find([scratch], _key(record))):
            return job
    return Job.find(known_folders(load_config(site_file).scratch), _key(record))


def has_script(job: Job) -> bool:
    return os.path.lexists(f"{job.folder}/{_HAS_SCRIPT}")


def join_job(record: JobRecord, site_file: str) -> Job:
    """For a step. The first starts beside the extern step, and makes the folder only if that is slow to."""
    link = record.directory.folder_link(record.node)
    deadline = time.monotonic() + (_EXTERN_STEP_SECONDS if record.directory.create() else 0)
    while not os.path.lexists(link) and time.monotonic() < deadline:
        time.sleep(0.005)
    return open_job(record, site_file)


def open_job(record: JobRecord, site_file: str) -> Job:
    link = record.directory.folder_link(record.node)
    folder = "nowhere"  # which tells the steps not to wait
    try:
        job = find_job(record, site_file) or _new_job(record, site_file)
        folder = job.folder
        return job
    finally:
        with contextlib.suppress(OSError):
            record.directory.create()
            os.symlink(folder, link)


def _new_job(record: JobRecord, site_file: str) -> Job:
    """The extern step has only the controller to ask. Until that answers, a step may come that knows enough."""
    from stager.slurm.facts import from_controller, from_task

    if record.task:
        return _make_job(record, from_task(record.task | record.slurm), site_file)
    answers: list[JobFacts] = []

    def ask() -> None:
        with contextlib.suppress(StagerError):
            answers.append(from_controller(int(record.job_id)))

    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(_EXTERN_STEP_SECONDS)
    while not answers:
        if job := find_job(record, site_file):
            return job
        os.stat(record.slurm["STAGER_TICKET"])  # raises once the job has ended
        time.sleep(0.25)
    return _make_job(record, answers[0], site_file)


def _make_job(record: JobRecord, facts: "JobFacts", site_file: str) -> Job:
    directory = record.directory
    partition = record.slurm.get("SLURM_JOB_PARTITION", "")
    allocation = Allocation(
        facts.nodes, facts.array_task, facts.in_array, facts.memory, facts.temporary_disk, partition
    )
    request = resolve(as_flags(record.options, record.submit_folder, facts.name), allocation, site_file)
    if directory.create():
        shared_plan = directory.plan if facts.nodes > 1 else None
        request = dataclasses.replace(request, status_file=directory.summary_file(record.node), shared_plan=shared_plan)
    missing = _missing_job_scratch(request.scratch)
    job = Job.attach(request, _key(record), may_use_memory=not _jobs_have_private_shm())
    links = {f"{job.folder}/job-record": record.slurm["STAGER_TICKET"]}
    links |= {f"{job.folder}/made-{number}": folder for number, folder in missing.items()}
    if facts.has_script:
        links[f"{job.folder}/{_HAS_SCRIPT}"] = "yes"
    for link, target in links.items():
        with contextlib.suppress(OSError):
            os.symlink(target, link)
    return job


def _jobs_have_private_shm() -> bool:
    """With job_container/tmpfs, the agent and the epilog may see another /dev/shm than the steps do."""
    folder = os.path.dirname(os.environ.get("SLURM_CONF", ""))
    return any(os.path.exists(f"{folder}/{name}") for name in ("job_container.conf", "namespace.yaml"))


def _missing_job_scratch(scratch: Sequence[Tier]) -> dict[int, str]:
    """Tiers such as /local/$SLURM_JOB_ID that stager is about to make, and that no later job would use."""
    missing = {}
    for number, tier in enumerate(scratch):
        with contextlib.suppress(StagerError):
            path = expand(tier.path, os.environ)
            if re.search("SLURM_JOB_?ID[^/]*$", tier.path) and not os.path.lexists(path):
                missing[number] = path
    return missing


def _find_or_remove(record: JobRecord, site_file: str) -> Job | None:
    try:
        return find_job(record, site_file)
    except StagerError:  # the index is damaged, or the site has emptied /dev/shm
        for scratch in known_folders(load_config(site_file).scratch):
            remove_marked(store_path(scratch, _key(record)))
        return None


def end_job(record: JobRecord, site_file: str, home_answers: bool) -> None:
    import syslog

    directory, outcome = record.directory, "not staged"
    if job := _find_or_remove(record, site_file):
        made = [os.readlink(entry) for entry in os.scandir(job.folder) if entry.name.startswith("made-")]
        if not home_answers:
            job.request = dataclasses.replace(job.request, status_file=None)
        summary = job.detach(job_is_over=True)
        for folder in made:
            with contextlib.suppress(OSError):  # the job has put files of its own there
                os.rmdir(folder)
        counts = ("staged_files", "staged_bytes", "hits", "misses", "failed_files")
        outcome = " ".join(f"{name}={getattr(summary, name)}" for name in counts)
    syslog.openlog("stager")
    syslog.syslog(syslog.LOG_INFO, f"job={record.job_id} uid={os.getuid()} {outcome}")
    with contextlib.suppress(OSError):
        os.unlink(directory.folder_link(record.node))
    if directory.planner() == record.node:
        for path in (directory.plan, f"{directory.plan}.limits"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
        forget_old_jobs()
