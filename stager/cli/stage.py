"""Copy a manifest's files to local storage and stop. Running it again resumes.

Training code reaches the copies through stager.Resolver(MANIFEST, DIR), and `stager clean` removes them.
"""

import argparse
import os

from stager.cli import _options
from stager.job.stage import stage_only


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("manifest", metavar="MANIFEST")
    parser.add_argument("--dest", type=os.path.expanduser, metavar="DIR", required=True, help="the scratch folder")
    _options.add_budget(parser)


def main(args: argparse.Namespace) -> int:
    return stage_only(args.manifest, args.dest, args.budget)
