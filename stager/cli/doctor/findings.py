"""`stager doctor`: every check, and how they are shown."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from stager.cli.doctor.cluster import check_slurm, check_this_job
from stager.cli.doctor.machine import Finding, Verdict, check_machine
from stager.util.errors import printable

_STYLES = {Verdict.OK: "green", Verdict.NOTE: "dim", Verdict.WARNING: "yellow", Verdict.FAILED: "bold red"}


def _findings(dest: str | None) -> Iterator[Finding]:
    slurm, site_file = check_slurm()
    yield from check_machine(site_file, dest)
    yield from slurm
    yield from check_this_job()


def examine(dest: str | None) -> bool:
    """Prints a line for each finding. False if any check failed."""
    console = Console(highlight=False)
    healthy = True
    for verdict, subject, text in _findings(dest):
        label = (f"{verdict.value:8}", _STYLES[verdict])
        console.print(Text.assemble(label, f"{subject:12}", printable(text)), soft_wrap=True)
        healthy &= verdict is not Verdict.FAILED
    return healthy
