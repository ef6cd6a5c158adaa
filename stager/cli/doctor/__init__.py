"""Check whether staging works here: the libraries, settings, scratch, Darshan support and the Slurm plugin.

Run it on a compute node, as in `srun stager doctor`, to check that node's scratch. Exits 1 if a check fails.
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dest", metavar="DIR", help="check this scratch folder (default: configured, or found)")


def main(args: argparse.Namespace) -> int:
    from stager.cli.doctor.findings import examine

    return 0 if examine(args.dest) else 1
