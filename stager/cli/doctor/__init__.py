"""Check whether staging works here: the libraries, settings, scratch, Darshan support and the Slurm plugin.

Run it on a compute node, as in `srun stager doctor`, to check that node's scratch. Exits 1 if a check fails.
"""

import argparse
import itertools

from rich.console import Console
from rich.text import Text

from stager.cli.doctor.cluster import check_slurm, check_this_job
from stager.cli.doctor.machine import Verdict, check_machine
from stager.util.errors import printable

_STYLES = {Verdict.OK: "green", Verdict.NOTE: "dim", Verdict.WARNING: "yellow", Verdict.FAILED: "bold red"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dest", metavar="DIR", help="check this scratch folder (default: configured, or found)")


def main(args: argparse.Namespace) -> int:
    console = Console(highlight=False)
    slurm, site_file = check_slurm()
    failed = False
    for verdict, subject, text in itertools.chain(check_machine(site_file, args.dest), slurm, check_this_job()):
        label = (f"{verdict.value:8}", _STYLES[verdict])
        console.print(Text.assemble(label, f"{subject:12}", printable(text)), soft_wrap=True)
        failed |= verdict is Verdict.FAILED
    return 1 if failed else 0
