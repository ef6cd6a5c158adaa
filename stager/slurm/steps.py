"""The start and end of a job step on one node, the only times at which stager can speak to the user."""

import contextlib
import re
import signal

from stager.agent.job import Job
from stager.agent.request import parse_wait
from stager.errors import say, unstaged_warning
from stager.slurm.agent import agent_died, dismiss_agent, ensure_agent
from stager.slurm.node import find_job, join_job
from stager.slurm.ticket import Ticket

_JOB_VARIABLES = ("STAGER_JOB", "APPTAINERENV_STAGER_JOB")


def enter_step(ticket: Ticket, site_file: str) -> list[str]:
    """Gives NAME=VALUE for each variable that the step's tasks need, and NAME for each that they must lose."""
    try:
        job = join_job(ticket, site_file)
        variables = job.environment(ticket.task)
        job.begin_step()
        if agent_died(job):
            _tell_of_dead_agent(ticket)
        ensure_agent(job, site_file)
        signal.alarm(0)  # the wait has limits of its own
        job.expect_supplies()
        job.wait(parse_wait(job.request.wait))
        _pass_on_notes(job, ticket)
    except Exception as error:
        _tell(ticket, unstaged_warning(error))
        # An earlier step's variables may name copies that this one has not checked, or another node's.
        return [*_JOB_VARIABLES, f"STAGER_WARNED={ticket.job_id}", *_without_missing_binds(ticket)]
    return [f"{name}={value}" for name, value in variables.items()]


def _without_missing_binds(ticket: Ticket) -> list[str]:
    """Apptainer refuses to start if a folder that it is to bind is not there."""
    binds = ticket.task.get("APPTAINER_BIND", "").split(",")
    kept = [bind for bind in binds if not bind.endswith(ticket.board.name)]
    return [f"APPTAINER_BIND={','.join(kept)}"] if kept != binds else []


def leave_step(ticket: Ticket, site_file: str, is_script: bool) -> None:
    if not (job := find_job(ticket, site_file)):
        return
    summary = job.summary()
    if job.request.status_file:
        summary.save(job.request.status_file)
    if job.request.name and (is_script or not ticket.has_script):
        job.memory.check_room()
    _pass_on_notes(job, ticket)
    if summary.copying and agent_died(job):
        _tell_of_dead_agent(ticket)
    if summary.warning:
        _tell(ticket, f"warning: {summary.warning}", topic="files that failed")
    if is_script:
        from stager.slurm.status import node_summaries, total

        summaries = node_summaries(ticket.board) if job.request.status_file else {}
        summary = total(list((summaries | {ticket.node: summary}).values()))
        where = f"on {len(summaries)} nodes, " if len(summaries) > 1 else ""
    elif not ticket.has_script and ticket.board.planner() in (ticket.node, None):
        where = f"on {ticket.node}, " if ticket.nodes > 1 else ""  # the other nodes may still be running
    else:
        return
    for line in summary._replace(warning="").lines():
        say(where + line)
    if is_script:
        dismiss_agent(job)


def _pass_on_notes(job: Job, ticket: Ticket) -> None:
    for note in job.take_notes():
        _tell(ticket, note)


def _tell_of_dead_agent(ticket: Ticket) -> None:
    _tell(ticket, "warning: the agent was killed; what it had not copied came from the source until the next step")


def _tell(ticket: Ticket, message: str, topic: str | None = None) -> None:
    """Once for the whole job, however many nodes and steps have the same to say."""
    # Draft folders have random names, and nodes have their own.
    topic = topic or re.sub(rf"[0-9a-f]{{12}}|\b{re.escape(ticket.node)}\b", "", message)
    if ticket.nodes > 1 and message.startswith("warning: "):
        message += f" (seen on {ticket.node})"
    first = ticket.task.get("STAGER_WARNED") != ticket.job_id  # all there is to go by without a home folder
    with contextlib.suppress(OSError):
        ticket.board.create()
        first = ticket.board.post(topic, message)
    if first:
        say(message)
