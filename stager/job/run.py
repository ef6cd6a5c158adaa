"""`stager run`: a command with its files staged around it, with no root and no plugin."""

import contextlib
import dataclasses
import fcntl
import os
import random
import stat
import zlib
from collections.abc import Sequence

from stager.job.command import exit_like, original_environment, run_command
from stager.job.session import Job
from stager.job.summary import Summary
from stager.job.supervisor import Supervisor
from stager.settings.config import load_config
from stager.settings.request import ARRAY_JITTER_SECONDS, Request, parse_wait
from stager.store.index import JOB_VARIABLE, Index
from stager.store.scratch import choose_tiers, expand
from stager.util.atomic import holds_other_than, private
from stager.util.errors import StagerError, describe, say, unstaged_warning, without_values
from stager.util.paths import refuse_stream

_NOT_STARTED = (126, 127)


def _slurm_number(name: str) -> int:
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _in_srun() -> bool:
    """The batch script and salloc's shell have no step, or one of Slurm's reserved numbers."""
    return "SLURM_STEP_ID" in os.environ and _slurm_number("STEP_ID") < 2**32 - 16


def _key(request: Request) -> str:
    """The tasks of one step that ask for the same get the same folder."""
    if not _in_srun():
        return os.urandom(6).hex()
    step = ".".join(str(_slurm_number(name)) for name in ("JOB_ID", "RESTART_COUNT", "STEP_ID"))
    return f"{step}-{zlib.crc32(request.as_json().encode()):08x}"


def _open_job(request: Request, dest: str | None) -> Job:
    config = load_config()
    if not config.enabled:
        raise StagerError(f"staging is switched off in {config.path}")
    for name in (request.manifest or "", *request.profiles):
        refuse_stream(name)
    budget = config.budget if request.budget is None else request.budget
    key = _key(request)
    if request.cache:
        from stager.sources.cache_places import remember

        remember(expand(request.cache, {}))
    request = dataclasses.replace(
        request.completed(config),
        array_task=_slurm_number("ARRAY_TASK_ID") if "SLURM_ARRAY_TASK_ID" in os.environ else None,
        nodes=max(_slurm_number("STEP_NUM_NODES"), 1) if _in_srun() else 1,
        start_delay=random.uniform(0, ARRAY_JITTER_SECONDS) if _slurm_number("ARRAY_TASK_COUNT") > 1 else 0,
    )
    return Job.open(request, choose_tiers(config.scratch, dest=dest, budget=budget), key)


def _warn_of_other_nodes(command: Sequence[str]) -> None:
    if (nodes := _slurm_number("JOB_NUM_NODES")) > 1 and not _in_srun():
        import shlex
        import sys

        options = sys.argv[1 : len(sys.argv) - len(command)]
        plain_srun = command[0] == "srun" and not "".join(command[1:2]).startswith("-")
        inner = command[1:] if plain_srun else command
        form = f"{shlex.join(['srun', 'stager', *options])} {without_values(shlex.join(inner))}"
        say(f"warning: this stages only on one of the job's {nodes} nodes; for all of them, use: {form}")


def _mark_inherited_outputs(job: Job) -> None:
    """The preload library never sees these being opened, as in `stager run ... >> data.txt`."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            status = os.fstat(descriptor)
            if stat.S_ISREG(status.st_mode) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                job.index.file_changes(status)


def _start(job: Job, supervisor: Supervisor) -> None:
    _mark_inherited_outputs(job)
    job.begin_step()
    job.ensure_agent(fork=True)
    job.expect_backends()
    if target := parse_wait(job.request.wait):
        from stager.job.progress import progress_bar

        with progress_bar(job.index) as update:
            job.wait(target, update, supervisor.tick)
        supervisor.tick()


def _end(job: Job, status: int) -> Summary:
    if not job.locks.leave():
        return job.summary()
    summary = job.finish(succeeded=status == 0)
    if status in _NOT_STARTED:  # which is why nothing was served
        summary = summary._replace(remarks=[])
    for line in (*job.take_messages(), *summary.lines()):
        say(line)
    return summary


def _tell_enclosing_job() -> None:
    """What a run inside a run has changed went past the outer one, whose copies must be checked again."""
    if folder := os.environ.get(JOB_VARIABLE):
        with contextlib.suppress(StagerError):
            Index(folder).begin_step()


def _write_stats(path: str, summary: Summary) -> None:
    is_stream = path.startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/"))  # which may hold the job's output
    try:
        if not is_stream and holds_other_than(path, b'{\n  "version"'):
            raise FileExistsError(0, "the file holds something else")
        with open(path, "a" if is_stream else "w", opener=private) as file:
            file.write(summary.as_json())
    except OSError as error:
        say(f"warning: {path}: cannot write the summary: {error.strerror}")


def run_staged(request: Request, command: Sequence[str], dest: str | None, stats: str | None, preload: bool) -> int:
    environment = original_environment()
    job, summary, status = None, Summary(), _NOT_STARTED[0]
    try:
        try:
            _warn_of_other_nodes(command)
            job = _open_job(request, dest)
            supervisor = Supervisor(job)
            variables = job.environment(environment, preload)
            _start(job, supervisor)
            environment |= variables
        except Exception as error:
            summary = Summary(warning=describe(error))
            say(unstaged_warning(error))
            if job and job.locks.leave():
                job.remove()
            job = None
        status = run_command(command, environment, supervisor.tick if job else lambda number: None)
    finally:
        try:
            summary = _end(job, status) if job else summary
        except Exception as error:
            summary = Summary(warning=describe(error))
            say(f"warning: {summary.warning}")
        _tell_enclosing_job()
        if stats:
            _write_stats(stats, summary)
    return exit_like(status)
