"""A plan in the terminal."""

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stager.planning.breakdown import as_mask, by_class, by_verdict
from stager.planning.gains import Gain
from stager.planning.matching import stageable
from stager.planning.plan import Plan, total_size
from stager.planning.prediction import Prediction
from stager.profiles.table import UNKNOWN, Files
from stager.recording.rows import SIZE_BIN_TOPS
from stager.util.terminal import new_table, print_line
from stager.util.units import count, format_seconds, format_size

_BINS = (
    *(f"≤ {edge}" for edge in ("100 B", "1 KiB", "10 KiB", "100 KiB", "1 MiB", "4 MiB", "10 MiB", "100 MiB", "1 GiB")),
    "> 1 GiB",
)
_BAR_WIDTH = 12


def print_plan(plan: Plan, console: Console) -> None:
    totals, files = plan.profile.totals, plan.profile.files
    read = (
        f"{count(totals.files_read, 'file')} read ({format_size(totals.bytes_read)} in {count(totals.reads, 'read')})"
    )
    print_line(console, "Profile", f"{read}, {format_size(totals.bytes_written)} written")
    if len(files):
        console.print()
        console.print(_histograms(files, "#" if console.options.ascii_only else "█"))
        console.print()
        console.print(_class_table(plan))
        console.print()
    if plan.prediction and (gains := _gain_table(plan, plan.prediction)).row_count:
        console.print(gains)
        console.print()
    _print_choice(plan, console)
    for warning in plan.warnings:
        print_line(console, "Warning", warning, "bold yellow")


def _share(part: float, whole: float) -> str:
    share = part / whole if part else 0
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _histograms(files: Files, block: str) -> Table:
    """Files and reads side by side, in the same bins."""
    sizes = files.size[files.size != UNKNOWN]
    by_size = np.bincount(np.searchsorted(SIZE_BIN_TOPS, sizes[sizes > 0]), minlength=len(_BINS))
    by_read = files.read_sizes.sum(axis=0)
    labels = ("empty", *(label if block != "#" else label.replace("≤", "<=") for label in _BINS), "not logged")
    file_counts = [int((sizes == 0).sum()), *by_size, len(files) - len(sizes)]
    read_counts = [files.empty_reads.sum(), *by_read, max(files.data_reads.sum() - by_read.sum(), 0)]
    table = new_table("Size", " Files", "", " Reads", "")
    for label, *numbers in zip(labels, file_counts, read_counts, strict=True):
        cells: list[str | Text] = []
        for number, most in zip(numbers, (max(file_counts), max(read_counts)), strict=True):
            bar = block * int(np.ceil(_BAR_WIDTH * number / most)) if number else ""
            cells += [f"{number:,}" if number else "", Text(bar.ljust(_BAR_WIDTH), "blue")]
        if any(numbers):
            table.add_row(label, *cells)
    return table


def _class_table(plan: Plan) -> Table:
    files, chosen, over_budget = plan.profile.files, as_mask(plan, plan.chosen), as_mask(plan, plan.over_budget)
    left = ~chosen & ~over_budget
    code, nameless = left & (not plan.policy.stage_code), left & (files.reads > 0)
    if left.any():
        code &= files.code
        nameless &= ~stageable(files) | plan.profile.anonymised
    reasons = {
        "over budget": over_budget,
        "written": left & files.written,
        "code": code,
        "no path": nameless,
        "not read": left & (files.reads == 0),
        "not worth it": as_mask(plan, plan.unprofitable),
        "not in policy": left,
    }
    all_bytes, all_reads = np.maximum(files.size, 0).sum(), files.reads.sum()
    table = new_table("Class", " Files", " %", " Bytes", " %", " Reads %", " Staged", "Left out")
    for name, rows in by_class(plan).items():
        if not (number := int(rows.sum())):
            continue
        size, unexplained, why = total_size(files, rows), rows.copy(), []
        for reason, applies in reasons.items():
            if affected := int((unexplained & applies).sum()):
                why.append(f"{affected:,} {reason}")
            unexplained &= ~applies
        staged = int(chosen[rows].sum())
        table.add_row(
            *(name, f"{number:,}", _share(number, len(files))),
            *(format_size(size) if (files.size[rows] != UNKNOWN).any() else "?", _share(size, all_bytes)),
            _share(files.reads[rows].sum(), all_reads),
            Text(f"{staged:,}", "bold green" if staged else ""),
            "\n".join(why),
        )
    return table


def _gain_table(plan: Plan, prediction: Prediction) -> Table:
    table = new_table("Predicted", " Files", " Shared", " Local", " Copy", " Gain", "Verdict")
    for name, verdict, rows in by_verdict(plan, prediction):
        gain = Gain.of(prediction, rows)
        times = map(format_seconds, (*gain, gain.net))
        table.add_row(name, f"{int(rows.sum()):,}", *times, Text(verdict, "bold green" if verdict == "staged" else ""))
    return table


def _print_choice(plan: Plan, console: Console) -> None:
    files, policy = plan.profile.files, plan.policy
    print_line(console, "Policy", f"{policy.name}: {policy.description}" if policy.description else policy.name)
    if not len(plan.chosen):
        print_line(console, "Chosen", f"nothing: {plan.advice}")
        return
    about = "" if files.measured[plan.chosen].all() else "about "
    shares = [
        _share(column[plan.chosen].sum(), column.sum()) for column in (files.opens, files.reads, files.bytes_read)
    ]
    print_line(
        console,
        "Chosen",
        f"{count(len(plan.chosen), 'file')}, {about}{format_size(plan.chosen_bytes)}, in first-read order; "
        "they take {} of the opens, {} of the reads and {} of the bytes read".format(*shares),
        "bold green",
    )
    if len(plan.over_budget):
        size = format_size(total_size(files, plan.over_budget))
        more = count(len(plan.over_budget), "more file")
        print_line(console, "Budget", f"no room for {more} ({size}); those that save the most per byte were kept")
    if plan.gain:
        readers = count(round(plan.profile.pace.readers), "reader")
        print_line(console, "Gain", f"{plan.gain} (predicted for {readers} at once)")
    if advice := plan.wait_advice:
        print_line(console, "Wait", advice)
