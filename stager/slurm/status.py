"""How staging went, or is going, on each node of a job."""

import contextlib
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from stager.job.summary import Summary
from stager.slurm.job_directory import KEPT_DAYS, JobDirectory, boards
from stager.sources.cache_places import Contents
from stager.util.errors import StagerError, printable
from stager.util.units import format_size

_COUNTS = ("hits", "misses", "staged_files", "staged_bytes", "failed_files", "planned_files", "planned_bytes")
_ORIGINS = ("files_from_pack", "files_from_cache")


def find_job_directory(job: str | None) -> JobDirectory:
    """The last attempt of that job, or of the user's latest."""
    if job and "_" in job:  # a task of an array, which only Slurm can turn into its own id
        from stager.slurm.commands import ask_slurm

        with contextlib.suppress(StagerError):
            job = ask_slurm("squeue", "--noheader", "--states=all", "--format=%A", f"--jobs={job}").strip() or job
    found = [directory for directory in boards() if job in (None, directory.job_id)]
    if not found:
        raise StagerError(
            f"no staging is on record for {f'job {job}' if job else 'any job of yours'}",
            f"a record starts when your job does, if it has a --stage option, and is kept for {KEPT_DAYS} days",
        )
    return found[-1]


def node_summaries(directory: JobDirectory) -> dict[str, Summary]:
    return {node: Summary.load(directory.summary_file(node)) for node in directory.nodes()}


def total(summaries: Sequence[Summary]) -> Summary:
    """Remarks and tiers are those of the node that served most, so that an idle node does not speak for the job."""
    busiest = max(summaries, key=lambda summary: summary.hits + summary.misses, default=Summary())
    reasons = sum((Counter(summary.miss_reasons or {}) for summary in summaries), Counter[str]())
    counts: dict[str, Any] = {name: sum(getattr(summary, name) for summary in summaries) for name in _COUNTS + _ORIGINS}
    return busiest._replace(miss_reasons=dict(reasons), **counts)


def as_json(directory: JobDirectory | None, caches: Sequence[Contents] = ()) -> str:
    job = {}
    if directory:
        nodes = {node: json.loads(summary.as_json()) for node, summary in node_summaries(directory).items()}
        job = {"job": directory.job_id, "attempt": directory.attempt, "nodes": nodes, "messages": directory.posts()}
    return json.dumps({**job, "caches": [cache._asdict() for cache in caches]}, indent=2)


def show(directory: JobDirectory) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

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
        lines += [f"{node}: {text}" for text in (summary.warning, misses and f"misses: {misses}", *remarks) if text]
    for line in lines:
        console.print(printable(line), soft_wrap=True)


def _state(summary: Summary) -> str:
    if summary.finished:
        return "ended"
    if summary.copying:
        return "copying" if summary.planned_files else "planning"
    return "ready" if summary.planned_files else "not staged"


def _cells(summary: Summary) -> list[str]:
    counts = (f"{number:,}" for number in (summary.hits, summary.misses, summary.failed_files))
    return [f"{summary.staged_files:,} of {summary.planned_files:,}", format_size(summary.staged_bytes), *counts]
