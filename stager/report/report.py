"""Everything that a report says, before it is printed or drawn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from stager.planning.model import Model
from stager.recording import recording_files
from stager.report.charts import Bars, bar_charts
from stager.report.facts import Facts
from stager.report.figures import Figure, comparison, figures
from stager.report.findings import Finding, findings
from stager.report.frames import Run
from stager.report.lanes import Lanes, lanes
from stager.report.parts import Part
from stager.report.runs import Rule, choose_runs
from stager.report.sources import read_sources
from stager.report.spool import Spool
from stager.report.tables import tabulate
from stager.report.unknown import Unknown, unknowns
from stager.report.writers import output_findings
from stager.util.audience import audience_of
from stager.util.errors import printable, without_values
from stager.util.units import count

NO_FINDINGS = "Nothing stands out."


@dataclass(frozen=True)
class Subject:
    label: str  # "Before" or "After", or empty for a run on its own
    name: str
    about: str
    command: str
    facts: Facts
    findings: list[Finding]

    @property
    def run(self) -> Run:
        return self.facts.run

    @cached_property
    def lanes(self) -> list[Lanes]:
        return lanes(self.facts)

    @cached_property
    def unknowns(self) -> list[Unknown]:
        return unknowns(self.facts)


@dataclass(frozen=True)
class Report:
    subjects: list[Subject]
    explanation: str
    warnings: list[str]
    figures: list[Figure]
    verdict: Finding | None
    charts: list[Bars]
    audience: int  # who can read all of its sources


def make_report(sources: Sequence[str], rule: Rule = "guess", model: Model | None = None) -> Report:
    spool = Spool()
    reading = choose_runs(read_sources(sources, spool, apart=rule == "compare"), rule)
    labels = ["Before", "After"] if len(reading.runs) == 2 else [""]
    subjects = [_subject(*each, spool, model) for each in zip(labels, reading.names, reading.runs, strict=True)]
    runs = [subject.facts for subject in subjects]
    _use_one_step([facts.run for facts in runs])
    warnings = [
        printable(f"{subject.label}: {warning}" if subject.label else warning)
        for subject in subjects
        for warning in subject.run.warnings
    ]
    verdict = comparison(*runs) if len(runs) == 2 else None
    read = [part.source for parts in reading.runs for part in parts]
    traced = [file for parts in reading.runs for part in parts for file in part.members]
    audience = audience_of([*read, *traced, *(str(file) for source in read for file in recording_files(source))])
    return Report(subjects, reading.explanation, warnings, figures(runs), verdict, bar_charts(runs), audience)


def _use_one_step(runs: list[Run]) -> None:
    """The shorter run's finer steps would show higher peaks."""
    step = max((run._transfers.edges[1] for run in runs if run._transfers), default=0)
    for run in runs:
        run._transfers = run._transfers and run._transfers.in_steps_of(step)


def _subject(label: str, name: str, parts: list[Part], spool: Spool, model: Model | None) -> Subject:
    facts = Facts(Run(tabulate(parts, spool)))
    about = " and ".join(count(amount, noun) for noun, amount in sorted(Counter(part.kind for part in parts).items()))
    if facts.run.seconds:
        about += f", started {facts.run.start:%Y-%m-%d %H:%M} UTC"
    commands = facts.run._tables.processes["command"]
    command = printable(without_values(commands.iloc[0])) if len(commands) else ""
    found = findings(facts) + output_findings(facts.run, model)
    return Subject(label, printable(name), about, command[:300] + "…" * (len(command) > 300), facts, found)
