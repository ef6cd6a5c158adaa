"""The report as a summary in the terminal."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from stager.report.figures import Figure
from stager.report.findings import Finding
from stager.report.layers import LIBRARIES
from stager.report.listings import Listing, costliest_files, layer_listing
from stager.report.report import NO_FINDINGS, Report
from stager.report.wording import duration
from stager.util.errors import printable

_STYLES = {"problem": "bold red", "caution": "bold yellow", "note": "bold blue", "good": "bold green"}
_ROWS = 5


def print_report(report: Report, console: Console) -> None:
    for subject in report.subjects:
        label = f"{subject.label}: " if subject.label else ""
        console.print(Text.assemble((label + subject.name, "bold"), f" ({subject.about})"), soft_wrap=True)
    if report.explanation:
        console.print(Text(report.explanation))
    for warning in report.warnings:
        console.print(Text.assemble(("warning: ", "yellow"), warning), soft_wrap=True)
    console.print(Padding(_figures(report), (1, 0, 0, 2), expand=False))

    if not report.verdict:
        facts = report.subjects[0].facts
        if facts.run._tables.layers & LIBRARIES:
            _print_listing("By layer", layer_listing(facts).without("Opens"), console)
        _print_listing("Files that took longest", costliest_files(facts).without("Bandwidth", "Writes"), console)
    for subject in report.subjects:
        if topics := "; ".join(unknown.topic for unknown in subject.unknowns):
            lead = f"Not in {f'the profile {subject.label.lower()}' if subject.label else 'this profile'}"
            console.print(Padding(Text(f"{lead}: {topics}.", "dim"), (1, 0, 0, 2), expand=False))

    if report.verdict:
        _print_finding(report.verdict, "", console)
    for subject in report.subjects:
        label = f"{subject.label}: " if subject.label else ""
        for finding in subject.findings:
            _print_finding(finding, label, console)
        if not subject.findings:
            console.print(Text(f"\n{label}{NO_FINDINGS}"))


def _print_listing(title: str, listing: Listing, console: Console) -> None:
    if listing.rows:
        columns = (Column(name, justify="right", no_wrap=True) for name in listing.heading[1:])
        table = Table(Column(title, overflow="fold"), *columns, box=None, pad_edge=False)
        for row in listing.rows[:_ROWS]:
            table.add_row(*map(Text, row))
        console.print(Padding(table, (1, 0, 0, 2), expand=False))


def _figures(report: Report) -> Table:
    compared = report.verdict is not None
    headings = ["Before", "After", "Change"] if compared else [""]
    columns = (Column(heading, justify="right") for heading in headings)
    table = Table("", *columns, box=None, show_header=compared, pad_edge=False)
    times = [
        Figure(f"  {name}", [subject.run.times[name] for subject in report.subjects], duration)
        for name in ("read", "write", "metadata")
    ]
    for figure in (*report.figures[:2], *times, *report.figures[2:]):
        table.add_row(figure.name, *figure.texts, *([figure.change] if compared else []))
    return table


def _print_finding(finding: Finding, label: str, console: Console) -> None:
    console.print(Text.assemble(f"\n{label}", (finding.title, _STYLES[finding.level])))
    for text in (Text(finding.evidence), Text.assemble(("What to do: ", "bold"), printable(finding.advice))):
        console.print(Padding(text, (0, 0, 0, 2), expand=False))
    if finding.command:
        console.print(Text(f"    {finding.command}", "cyan"), soft_wrap=True)
