"""The start and end of a job step on one node, the only times at which stager can speak to the user."""

import contextlib
import dataclasses
import os
import re
import signal
import sys

from stager.job import learning
from stager.job.session import Job
from stager.slurm.agent import agent_died, dismiss_agent, ensure_agent
from stager.slurm.job_record import JobRecord
from stager.slurm.node import find_job, has_script, join_job
from stager.slurm.store_variables import send_variables
from stager.util.errors import say, unstaged_warning

_JOB_VARIABLES = ("STAGER_JOB", "APPTAINERENV_STAGER_JOB")


def enter_step(record: JobRecord, site_file: str) -> list[str]:
    """Gives NAME=VALUE for each variable that the step's tasks need, and NAME for each that they must lose."""
    try:
        job = join_job(record, site_file)
        variables = job.environment(record.task)
        command = record.slurm.get("STAGER_COMMAND", "")
        command = os.path.join(record.task.get("PWD", ""), command) if "/" in command else command
        job.index.note_program(command, record.task.get("PATH", os.defpath))
        job.wait(_show_life, start_agent=lambda: _start_agent(job, record, site_file))
        _pass_on_messages(job, record)
    except Exception as error:
        _tell(record, unstaged_warning(error))
        # An earlier step's variables may name copies that this one has not checked, or another node's.
        return [*_JOB_VARIABLES, f"STAGER_WARNED={record.job_id}", *_without_missing_binds(record)]
    return [f"{name}={value}" for name, value in variables.items()]


def _show_life() -> None:
    """The plugin stops waiting for a hook that is silent."""
    os.write(sys.stderr.fileno(), b"\0")


def _start_agent(job: Job, record: JobRecord, site_file: str) -> None:
    if agent_died(job):
        _tell_of_dead_agent(record)
    ensure_agent(job, site_file)
    send_variables(job, record.task)
    signal.alarm(0)  # the wait that follows has limits of its own


def _without_missing_binds(record: JobRecord) -> list[str]:
    """Apptainer refuses to start if a folder that it is to bind is not there."""
    binds = record.task.get("APPTAINER_BIND", "").split(",")
    kept = [bind for bind in binds if not bind.endswith(record.directory.name)]
    return [f"APPTAINER_BIND={','.join(kept)}"] if kept != binds else []


def leave_step(record: JobRecord, site_file: str, is_script: bool, home_answers: bool) -> None:
    if not (job := find_job(record, site_file)):
        return
    if not home_answers:
        job.request = dataclasses.replace(job.request, status_file=None, name=None)
        if is_script:
            say("warning: the home folder does not answer, so `stager status` will not show how this job ended")
    summary = job.summary()
    if job.request.status_file:
        summary.save(job.request.status_file)
    if job.request.name and (is_script or not has_script(job)):
        learning.check_space(job.request, job.index, job.post)
    _pass_on_messages(job, record)
    if summary.copying and agent_died(job):
        _tell_of_dead_agent(record)
    if summary.warning:
        _tell(record, f"warning: {summary.warning}", topic="files that failed")
    if is_script:
        from stager.slurm.status import node_summaries, total

        summaries = node_summaries(record.directory) if job.request.status_file else {}
        summary = total(list((summaries | {record.node: summary}).values()))
        where = f"on {len(summaries)} nodes, " if len(summaries) > 1 else ""
    elif not has_script(job) and record.directory.planner() in (record.node, None):
        where = f"on {record.node}, " if record.nodes > 1 else ""  # the other nodes may still be running
    else:
        return
    for line in summary._replace(warning="").lines():
        say(where + line)
    if is_script:
        dismiss_agent(job)


def _pass_on_messages(job: Job, record: JobRecord) -> None:
    for note in job.take_messages():
        _tell(record, note)


def _tell_of_dead_agent(record: JobRecord) -> None:
    _tell(record, "warning: the agent was killed; what it had not copied came from the source until the next step")


def _tell(record: JobRecord, message: str, topic: str | None = None) -> None:
    """Once for the whole job, however many nodes and steps have the same to say."""
    # Draft folders have random names, and nodes have their own.
    topic = topic or re.sub(rf"[0-9a-f]{{12}}|\b{re.escape(record.node)}\b", "", message)
    if record.nodes > 1 and message.startswith("warning: "):
        message += f" (seen on {record.node})"
    first = record.task.get("STAGER_WARNED") != record.job_id  # all there is to go by without a home folder
    with contextlib.suppress(OSError):
        record.directory.create()
        first = record.directory.post(topic, message)
    if first:
        say(message)
