"""See stager work, from a Darshan log to a job that reads local copies.

It needs no root, Slurm or download, and removes the files that it makes.
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def main(args: argparse.Namespace) -> int:
    from stager.cli.demo.tour import run_demo

    run_demo()
    return 0
