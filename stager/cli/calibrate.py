"""Measure the shared and the local storage, and learn which files are worth staging or writing locally.

Run it on a compute node. It writes test files into both folders, and removes them.
"""

import argparse
import json
import os
from collections.abc import Callable

from rich.console import Console

from stager.calibration.bench import LEAST_SPACE, QUICK, THOROUGH
from stager.calibration.calibrate import calibrate
from stager.calibration.display import print_calibration
from stager.cli._options import checked
from stager.util.errors import UsageError
from stager.util.units import parse_size


def _between(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or not low <= int(text) <= high:
            raise ValueError(f"'{text}' is not a whole number from {low} to {high:,}")
        return int(text)

    return checked(parse)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, os.path.expanduser
    add(
        "--shared", required=True, type=path, metavar="DIR", help="a folder of yours on the storage that holds the data"
    )
    add("--local", required=True, type=path, metavar="DIR", help="a folder on the node's scratch")
    add("-o", "--output", type=path, metavar="MODEL", help="write the model here")
    add(
        "--profile",
        action="append",
        default=[],
        metavar="SOURCE",
        help="replay this job's mix of files on each tier, and compare that with what it needs; may be repeated",
    )
    add("--quick", action="store_true", help="take under a minute, for a rougher model")
    add(
        "--time",
        type=_between(5, 86_400),
        metavar="SECONDS",
        help="measure for at most this long (default: 300; quick: 55)",
    )
    add(
        "--space",
        type=checked(parse_size),
        metavar="SIZE",
        help="the most that test files take on a tier (default: 1GiB; quick: 256MiB)",
    )
    add("--readers", type=_between(1, 256), metavar="N", help="the most readers, or writers, at once (default: 16)")
    add("--json", action="store_true", help="print the result as JSON")


def main(args: argparse.Namespace) -> int:
    if not args.output and not args.profile:
        raise UsageError("nothing to do", "give -o MODEL for a model, or --profile SOURCE for a job's baseline")

    if args.space is not None and args.space < LEAST_SPACE:
        raise UsageError(f"--space must be at least {LEAST_SPACE >> 20}MiB")
    given = {"seconds": args.time, "space": args.space, "readers": args.readers}
    limits = (QUICK if args.quick else THOROUGH)._replace(**{name: value for name, value in given.items() if value})
    result = calibrate(args.shared, args.local, limits, args.output, args.profile)
    if args.json:
        print(json.dumps(result, indent=2))
    else:
        print_calibration(result, Console())
    return 0
