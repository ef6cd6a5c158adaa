"""Show where a run's I/O time went, and what to do about it.

A source is a Darshan log, a recording, a Recorder or DFTracer trace, or a folder of these.
Sources that share a job or overlap in time are one run.
Two runs are compared: the unstaged or earlier one is "before".
"""

import argparse
import os

from rich.console import Console

from stager.report.report import make_report
from stager.report.terminal import print_report
from stager.report.writers import report_model
from stager.util.atomic import holds_other_than
from stager.util.errors import UsageError, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    path = os.path.expanduser
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="the profile of one run, or of two to compare")
    parser.add_argument("-o", "--output", type=path, metavar="FILE.html", help="also write a page with plots")
    parser.add_argument("--tensorboard", type=path, metavar="DIR", help="also write event files for TensorBoard")
    parser.add_argument(
        "--model", metavar="FILE", help="from `stager calibrate`, for the advice on outputs (default: the site file's)"
    )
    rule = parser.add_mutually_exclusive_group()
    for name, text in (("compare", "two sources are before and after, in this order"), ("merge", "all are one run")):
        rule.add_argument(f"--{name}", dest="rule", action="store_const", const=name, default="guess", help=text)


def main(args: argparse.Namespace) -> int:
    named_otherwise = args.output and not args.output.lower().endswith((".html", ".htm"))
    if named_otherwise and holds_other_than(args.output, b"<!doctype html>"):
        raise UsageError(f"{args.output} exists and is not a page", "remove it, or give -o another name")
    report = make_report(args.sources, args.rule, report_model(args.model))
    # The files come first, so that `| head` does not lose them.
    if args.output:
        from stager.report.page import write_page  # matplotlib would double the time of `stager --help`

        write_page(report, args.output)
    if args.tensorboard:
        from stager.report.events import write_events  # needs the optional tensorboardX

        write_events(report, args.tensorboard)
    print_report(report, Console())
    for written in filter(None, (args.output, args.tensorboard)):
        say(f"wrote {written}")
    return 0
