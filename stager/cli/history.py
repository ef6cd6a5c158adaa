"""List the jobs that stager has learnt from, or forget them.

A job is a name in a folder: that of `stager run --name`, or Slurm's job name under --stage-policy.
"""

import argparse
import time

from rich.console import Console
from rich.table import Column, Table

from stager.history import History, histories
from stager.util.errors import StagerError, UsageError, printable
from stager.util.units import format_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="only the jobs of this name, in whichever folder")
    parser.add_argument("--forget", action="store_true", help="delete what was learnt; the next run learns afresh")
    parser.add_argument("--all", action="store_true", help="with --forget: every job")


def main(args: argparse.Namespace) -> int:
    if args.forget and (args.name is None) != args.all:
        raise UsageError("--forget needs either a job's name or --all")
    (_forget if args.forget else _show)(args.name)
    return 0


def _named(name: str | None) -> list[History]:
    found = [history for history in histories() if name in (None, history.name)]
    if name is not None and not found:
        raise StagerError(f"no job named '{name}' is in the history", "`stager history` lists them")
    return found


def _show(name: str | None) -> None:
    numbers = (Column(title, justify="right", no_wrap=True) for title in ("runs", "files", "stored", "last run"))
    table = Table(Column("name", overflow="fold"), Column("folder", overflow="fold"), *numbers, box=None)
    for history in _named(name):
        if runs := history.all_runs():
            table.add_row(
                printable(history.name),
                printable(history.work_folder),
                str(len(runs)),
                f"{max(part.files for run in runs for part in run.parts):,}",
                format_size(sum(run.size for run in runs)),
                time.strftime("%Y-%m-%d %H:%M", time.localtime(runs[0].started)),
            )
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:  # a pipe gets one line a job
        console.width = 10_000
    console.print(table if table.rows else "no job has been recorded yet; see `stager run --name`")


def _forget(name: str | None) -> None:
    found = _named(name)
    for history in found:
        history.forget()
        print(printable(f"forgot '{history.name}' in {history.work_folder}"))
    if not found:
        print("nothing to forget")
