"""Run a command and record which files it reads and writes, for `stager plan` and `stager report`.

The command needs no change, and its workers are recorded too. The recording can be read while it still runs.
"""

import argparse

from stager.cli import _options
from stager.job.record import run_recorded


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s -o DIR [--calls] -- COMMAND..."
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder to record in; made if missing")
    parser.add_argument("--calls", action="store_true", help="also time each single call, for a timeline")
    _options.add_command(parser)


def main(args: argparse.Namespace) -> int:
    return run_recorded(args.output, _options.command(args), args.calls)
