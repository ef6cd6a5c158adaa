"""What the SPANK plugin runs, always as the job's user: `python -m stager.slurm.hooks EVENT SITE_FILE`.

Standard input is the record. Descriptor 3 takes messages for the user, or is for the agent its lifeline.
Each event imports only what it needs, because a job is waiting.
"""

import os
import signal
import sys

from stager.slurm.job_record import JobRecord
from stager.util.deadline import answer_within
from stager.util.errors import StagerError, describe, say

_CHANNEL = 3
_REFUSED = 65
_HOME_SECONDS = 3


def _check(record: JobRecord, site_file: str) -> int:
    from stager.installation import bundled
    from stager.slurm.options import check_option

    bundled("policies")  # a broken install must not pass for a misspelt option
    for name, value in record.options.items():
        try:
            if warning := check_option(name, value, site_file):
                say(f"warning: {warning}")
        except StagerError as error:
            say(describe(error))
            return _REFUSED
    return 0


def _try_home(record: JobRecord) -> bool:
    """A home folder that hangs is treated as a missing one, which staging can do without."""
    try:
        answer_within(_HOME_SECONDS, record.directory.create)
    except TimeoutError:
        os.environ["HOME"] = "/nonexistent"
        return False
    return True


def _be_agent(event: str, record: JobRecord, site_file: str) -> None:
    from stager.slurm import agent
    from stager.slurm.node import open_job

    if event == "agent":
        agent.exit_with(_CHANNEL)
    job = open_job(record, site_file)  # what fails here fails in the next step too, which can tell the user
    if event == "no-agent":
        agent.leave_to_steps(job)
    else:
        agent.run_agent(job, record, site_file)


def main(event: str, site_file: str) -> int:
    for number in (signal.SIGUSR1, signal.SIGUSR2):  # meant for the job, and sent to all of its processes
        signal.signal(number, signal.SIG_IGN)
    record = JobRecord.read(0)
    if event == "outputs":
        from stager.slurm.outputs import supervise

        supervise(record, site_file)
    if event in ("check", "step", "leave-step", "leave-script"):
        # Only stager's own lines reach the user; a traceback goes nowhere.
        sys.excepthook = lambda *error: None
        sys.stderr = open(_CHANNEL, "w", errors="backslashreplace", closefd=False)  # noqa: SIM115
    if event == "check":
        return _check(record, site_file)
    record.adopt_environment()
    home_answers = event in ("agent", "no-agent") or _try_home(record)  # no one waits for those two
    if event == "step":
        from stager.slurm.steps import enter_step

        sys.stdout.buffer.write(
            b"".join(os.fsencode(entry) + b"\0" for entry in [*enter_step(record, site_file), "ok"])
        )
    elif event in ("leave-step", "leave-script"):
        from stager.slurm.steps import leave_step

        leave_step(record, site_file, event == "leave-script", home_answers)
    elif event == "end":
        from stager.slurm.node import end_job

        end_job(record, site_file, home_answers)
    else:
        _be_agent(event, record, site_file)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
