"""`stager run`: a command with its files staged around it, with no root and no plugin."""

import contextlib
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from stager.job import launchers
from stager.job.environment import OUTPUTS_VARIABLE
from stager.job.parent import parent
from stager.job.progress import progress_bar
from stager.job.session import Job
from stager.job.summary import Summary
from stager.job.supervisor import Supervisor
from stager.settings.request import Request, parse_wait, resolve
from stager.store.index import JOB_VARIABLE, Index
from stager.store.scratch import expand
from stager.util.atomic import holds_other_than, private
from stager.util.errors import StagerError, describe, say, unstaged_warning, without_values
from stager.util.paths import refuse_stream
from stager.util.processes import spare_tasks

if TYPE_CHECKING:
    from stager.job.outputs import Outputs

_NOT_STARTED = (126, 127)
_FILES_REMOVED_A_SECOND = 1000  # at the least
_FEWEST_SPARE_TASKS = 32


def _attach(flags: Request) -> Job:
    request = resolve(flags, launchers.allocation())
    for name in (flags.manifest or "", *flags.profiles):
        refuse_stream(name)
    if flags.cache:
        from stager.sources.cache_places import remember

        remember(expand(flags.cache, {}))
    return Job.attach(request, launchers.store_key(flags))


def _warn_of_other_nodes(command: Sequence[str]) -> None:
    if (nodes := launchers.slurm_number("JOB_NUM_NODES")) > 1 and not launchers.is_rank():
        import shlex

        options = sys.argv[1 : len(sys.argv) - len(command)]
        plain_srun = command[0] == "srun" and not "".join(command[1:2]).startswith("-")
        inner = command[1:] if plain_srun else command
        form = f"{shlex.join(['srun', 'stager', *options])} {without_values(shlex.join(inner))}"
        if os.path.basename(command[0]).partition(".")[0] in ("mpirun", "mpiexec"):  # srun would start one per task
            form = shlex.join([os.path.basename(command[0]), "OPTIONS", "stager", *options, "PROGRAM"])
        say(f"warning: this stages only on one of the job's {nodes} nodes; for all of them, use: {form}")


def _end(job: Job, status: int) -> Summary:
    parent().allow(job.index.head.ready_files / _FILES_REMOVED_A_SECOND)
    summary = job.detach(succeeded=status == 0)
    if status in _NOT_STARTED:  # which is why nothing was served
        summary = summary._replace(remarks=[])
    for line in (*job.take_messages(), *summary.lines()) if summary.finished else ():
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


def _leave_if_no_room(command: Sequence[str], stats: str | None, destination: str | None) -> None:
    if (spare := spare_tasks()) < _FEWEST_SPARE_TASKS:
        error = StagerError(
            f"the limit on processes (ulimit -u or pids.max) leaves only {spare}, which the job may need"
        )
        say(unstaged_warning(error))
        if stats:
            _write_stats(stats, Summary(warning=describe(error)))
        if destination:
            with contextlib.suppress(OSError):
                os.makedirs(destination := os.path.realpath(os.path.expanduser(destination)), exist_ok=True)
        parent().leave(command, {OUTPUTS_VARIABLE: destination} if destination else {})


def _open_outputs(flags: Request, typed: str, command: Sequence[str]) -> "tuple[Outputs | None, dict[str, str]]":
    from stager.job.outputs import open_outputs

    if "" in command:
        say("warning: the command has an empty word; if that was $STAGER_OUTPUTS, use it inside `sh -c '...'`")
    allocation, key = launchers.allocation(whole_job=True), launchers.store_key(flags)
    return open_outputs(typed, lambda: resolve(flags, allocation), key, launchers.slurm_attempt())


def run_staged(
    flags: Request, command: Sequence[str], stats: str | None, preload: bool, destination: str | None
) -> int:
    """Gives 1 if outputs could not be drained. The command's own status is the parent's to pass on."""
    job, outputs, summary, status = None, None, Summary(), _NOT_STARTED[0]
    tick, variables = _rest, dict[str, str]()
    try:
        try:
            _leave_if_no_room(command, stats, destination)
            if flags.manifest or flags.profiles or flags.name:
                _warn_of_other_nodes(command)
                job = _attach(flags)
                tick, variables = Supervisor(job).tick, job.environment(os.environ, preload)
                job.index.note_program(command[0], os.environ.get("PATH", os.defpath))
                with progress_bar(job.index, shown=bool(parse_wait(job.request.wait))) as update:
                    job.wait(update, tick, parent().raise_if_gone)
                tick()
        except Exception as error:
            say(unstaged_warning(error))
            if job:
                job.detach()
            job, summary, tick, variables = None, Summary(warning=describe(error)), _rest, {}
        if destination:
            outputs, direct = _open_outputs(flags, destination, command)
            variables |= outputs.start(os.environ | variables, preload) if outputs else direct
        status = parent().run(command, variables, tick)
    finally:
        drained = not outputs or outputs.end(parent().keep_waiting)
        try:
            summary = _end(job, status) if job else summary
        except Exception as error:
            summary = Summary(warning=describe(error))
            say(f"warning: {summary.warning}")
        _tell_enclosing_job()
        if stats:
            _write_stats(stats, summary)
    return 0 if drained else 1


def _rest() -> None:
    """The tick of a job that has no agent."""
