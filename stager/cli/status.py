"""Show each node's progress, hits and failures for a Slurm job with a --stage option, and your cache on this node."""

import argparse
import contextlib
import json
import os

from rich import box
from rich.console import Console
from rich.table import Column, Table

from stager.job.summary import Summary
from stager.settings.config import load_config
from stager.slurm.commands import ask_slurm
from stager.slurm.job_directory import KEPT_DAYS, JobDirectory, boards
from stager.slurm.status import node_summaries, total
from stager.sources.cache_places import Contents, cache_places, contents
from stager.transfer.outputs.folder import notices
from stager.util.errors import StagerError, printable
from stager.util.units import format_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", nargs="?", metavar="JOB", help="its id (default: your latest staged job)")
    parser.add_argument(
        "--cache", type=os.path.expanduser, action="append", metavar="DIR", help="show only the cache in this folder"
    )
    parser.add_argument("--json", action="store_true", help="print the same for scripts")


def main(args: argparse.Namespace) -> int:
    caches = [contents(place) for place in cache_places(load_config(), args.cache)]
    undrained = [f"outputs for {each.destination} are in {each.folder} on {each.node}" for each in notices()]
    for line in () if args.json else undrained:
        print(printable(f"{line}; if their job has ended, run `stager flush` there"))
    only_caches = not args.job and (args.cache or ((caches or undrained) and not boards()))
    directory = None if only_caches else _find_job_directory(args.job)
    if args.json:
        print(_as_json(directory, caches))
        return 0
    if directory:
        _show(directory)
    for line in map(str, caches) if caches or directory else ["nothing is cached there"] * bool(args.cache):
        print(printable(line))
    return 0


def _find_job_directory(job: str | None) -> JobDirectory:
    """The last attempt of that job, or of the user's latest."""
    if job and "_" in job:  # a task of an array, which only Slurm can turn into its own id
        with contextlib.suppress(StagerError):
            job = ask_slurm("squeue", "--noheader", "--states=all", "--format=%A", f"--jobs={job}").strip() or job
    found = [directory for directory in boards() if job in (None, directory.job_id)]
    if not found:
        raise StagerError(
            f"no staging is on record for {f'job {job}' if job else 'any job of yours'}",
            f"a record starts when your job does, if it has a --stage option, and is kept for {KEPT_DAYS} days",
        )
    return found[-1]


def _as_json(directory: JobDirectory | None, caches: list[Contents]) -> str:
    job = {}
    if directory:
        nodes = {node: json.loads(summary.as_json()) for node, summary in node_summaries(directory).items()}
        job = {"job": directory.job_id, "attempt": directory.attempt, "nodes": nodes, "messages": directory.posts()}
    outputs = [notice._asdict() for notice in notices()]
    return json.dumps({**job, "caches": [cache._asdict() for cache in caches], "outputs": outputs}, indent=2)


def _show(directory: JobDirectory) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    requeued = f", attempt {directory.attempt + 1}" if directory.attempt else ""
    console.print(f"job {directory.job_id} on {directory.cluster}{requeued}", style="bold")
    summaries = node_summaries(directory)
    numbers = (Column(name, justify="right") for name in ("files", "size", "hits", "misses", "failed"))
    table = Table("node", "state", *numbers, box=box.SIMPLE_HEAD)
    for node, summary in summaries.items():
        table.add_row(printable(node), _state(summary), *_cells(summary))
    if len(summaries) > 1:
        table.add_row("all", "", *_cells(total(list(summaries.values()))), style="bold")
    console.print(table if summaries else "No node has staged anything.")
    lines = directory.posts()
    for node, summary in summaries.items():
        misses = ", ".join(f"{number:,} {reason}" for reason, number in (summary.miss_reasons or {}).items())
        remarks = summary.remarks or [] if summary.finished else []
        cause = summary.cause and f"{summary.state}: {summary.cause}"
        lines += [
            f"{node}: {text}" for text in (cause, summary.warning, misses and f"misses: {misses}", *remarks) if text
        ]
    for line in lines:
        console.print(printable(line), soft_wrap=True)


def _state(summary: Summary) -> str:
    if summary.state:  # which the first release did not write
        return printable(summary.state)
    if summary.finished:
        return "ended"
    if summary.copying:
        return "copying" if summary.planned_files else "planning"
    return "ready" if summary.planned_files else "not staged"


def _cells(summary: Summary) -> list[str]:
    counts = (f"{number:,}" for number in (summary.hits, summary.misses, summary.failed_files))
    return [f"{summary.staged_files:,} of {summary.planned_files:,}", format_size(summary.staged_bytes), *counts]
