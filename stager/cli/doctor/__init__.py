"""Check whether staging works here: the libraries, settings, scratch, mounts, Darshan support and the Slurm plugin.

Run it on a compute node, as in `srun stager doctor`, to check that node's scratch. Exits 1 if a check fails.
"""

import argparse
import contextlib
import itertools

from rich.console import Console
from rich.text import Text

from stager.cli.doctor.cluster import check_slurm, check_this_job
from stager.cli.doctor.machine import Verdict, check_machine
from stager.cli.doctor.mounts import check_mounts
from stager.settings.config import load_config
from stager.util.errors import StagerError, printable

_STYLES = {Verdict.OK: "green", Verdict.NOTE: "dim", Verdict.WARNING: "yellow", Verdict.FAILED: "bold red"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dest", metavar="DIR", help="check this scratch folder (default: configured, or found)")


def main(args: argparse.Namespace) -> int:
    console = Console(highlight=False)
    slurm, site_file = check_slurm()
    failed = False
    mounts = []
    with contextlib.suppress(StagerError):  # the check of the settings or of the libraries says why
        mounts = list(check_mounts(load_config(site_file).coherent_mounts))
    for verdict, subject, text in itertools.chain(check_machine(site_file, args.dest), mounts, slurm, check_this_job()):
        label = (f"{verdict.value:8}", _STYLES[verdict])
        console.print(Text.assemble(label, f"{subject:12}", printable(text)), soft_wrap=True)
        failed |= verdict is Verdict.FAILED
    return 1 if failed else 0
