"""Decides whether several sources are one run, or a run before and one after."""

import os
from typing import Literal, NamedTuple

from stager.report.parts import Part
from stager.util.errors import UsageError
from stager.util.units import count

Rule = Literal["guess", "merge", "compare"]


class Reading(NamedTuple):
    runs: list[list[Part]]  # one, or before and after
    names: list[str]
    explanation: str


class _Group(NamedTuple):
    sources: list[str]
    parts: list[Part]

    @property
    def staged(self) -> bool:
        return any(part.staged for part in self.parts)

    @property
    def name(self) -> str:
        return self.sources[0] + (f" and {len(self.sources) - 1:,} more" if self.sources[1:] else "")


def choose_runs(sources: dict[str, list[Part]], rule: Rule) -> Reading:
    groups = [_Group([source], parts) for source, parts in sources.items()]
    if rule == "compare":
        if len(groups) != 2:
            raise UsageError(
                f"--compare needs two different sources, not {len(groups)}", "give each run's logs as one folder"
            )
        return _reading(groups, "Compared as before and after in the order given, as --compare asks.")
    everything = [_Group(list(sources), [part for group in groups for part in group.parts])]
    if len(groups) == 1:
        jobs = {part.log.job for part in groups[0].parts if part.log}
        return _reading(everything, f"Added up as one run: logs with {len(jobs):,} job ids." * (len(jobs) > 1))
    added = f"{count(len(groups), 'source')} added up as one run"
    if rule == "merge":
        return _reading(everything, f"{added}, as --merge asks.")
    runs = _join(groups)
    if len(runs) == 1:
        return _reading(
            everything, f"{added}, as they share a job or overlap in time. --compare sets two side by side."
        )
    if len(runs) > 2:
        return _reading(everything, f"{added}, though they look like {len(runs):,} runs. Give two to compare them.")
    runs.sort(key=lambda run: run.staged)
    why = "only one was staged" if runs[0].staged != runs[1].staged else "one ended before the other began"
    return _reading(runs, f"Compared as before and after, because {why}. --merge adds them up as one run.")


def _reading(groups: list[_Group], explanation: str) -> Reading:
    return Reading([group.parts for group in groups], [group.name for group in groups], explanation)


def _join(groups: list[_Group]) -> list[_Group]:
    """Files of one job are one run, and so is whatever overlaps in time, unless only one side was staged."""
    jobs: dict[object, _Group] = {}
    for (source,), parts in groups:
        key: object = source
        if not os.path.isdir(source):
            key = (os.path.dirname(os.path.abspath(source)), parts[0].log.job if parts[0].log else None)
        job = jobs.setdefault(key, _Group([], []))
        job.sources.append(source)
        job.parts.extend(parts)

    runs: list[_Group] = []
    latest: dict[bool, tuple[_Group, float]] = {}
    for job in sorted(jobs.values(), key=lambda job: min(part.start for part in job.parts)):
        run, end = latest.get(job.staged, (job, 0.0))
        if run is not job and min(part.start for part in job.parts) <= end:
            run.sources.extend(job.sources)
            run.parts.extend(job.parts)
        else:
            runs.append(run := job)
        latest[job.staged] = run, max(end, *(part.start + part.seconds for part in job.parts))
    return runs
