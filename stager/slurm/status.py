"""The summaries that a job's nodes leave in its shared job directory, and their total."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from stager.job.summary import Summary
from stager.slurm.job_directory import JobDirectory

_COUNTS = ("hits", "misses", "staged_files", "staged_bytes", "failed_files", "planned_files", "planned_bytes")
_ORIGINS = ("files_from_pack", "files_from_cache")


def node_summaries(directory: JobDirectory) -> dict[str, Summary]:
    return {node: Summary.load(directory.summary_file(node)) for node in directory.nodes()}


def total(summaries: Sequence[Summary]) -> Summary:
    """Remarks and tiers are those of the node that served most, so that an idle node does not speak for the job."""
    busiest = max(summaries, key=lambda summary: summary.hits + summary.misses, default=Summary())
    reasons = sum((Counter(summary.miss_reasons or {}) for summary in summaries), Counter[str]())
    counts: dict[str, Any] = {name: sum(getattr(summary, name) for summary in summaries) for name in _COUNTS + _ORIGINS}
    return busiest._replace(miss_reasons=dict(reasons), **counts)
