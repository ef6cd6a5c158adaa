"""List the jobs that stager has learnt from, or forget them.

A job is a name in a folder: that of `stager run --name`, or Slurm's job name under --stage-policy.
"""

import argparse

from stager.util.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="only the jobs of this name, in whichever folder")
    parser.add_argument("--forget", action="store_true", help="delete what was learnt; the next run learns afresh")
    parser.add_argument("--all", action="store_true", help="with --forget: every job")


def main(args: argparse.Namespace) -> int:
    from stager.history.listing import forget, show

    if args.forget and (args.name is None) != args.all:
        raise UsageError("--forget needs either a job's name or --all")
    (forget if args.forget else show)(args.name)
    return 0
