"""The report as TensorBoard's event files."""

import html
import os
import re
import tempfile
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from stager.report.findings import Finding
from stager.report.listings import costliest_files, costliest_folders, costliest_shared, layer_listing
from stager.report.plots import bandwidth_plot, bar_plot, lanes_plot, users_plot
from stager.report.report import NO_FINDINGS, Report, Subject
from stager.util.atomic import overwrite
from stager.util.errors import StagerError, describe, printable

_LISTINGS = {
    "files_that_took_longest": costliest_files,
    "folders_that_took_longest": costliest_folders,
    "shared_files_that_took_longest": costliest_shared,
    "layers": layer_listing,
}


def _tensorboardx() -> Any:
    try:
        import tensorboardX
    except ImportError:
        raise StagerError("--tensorboard needs tensorboardX", "pip install 'slurm-stager[tensorboard]'") from None
    return tensorboardX


def write_events(report: Report, folder: str) -> None:
    """Two runs go to the folders before and after, which TensorBoard draws on the same axes."""
    try:
        _write(folder, partial(_add_shared, report=report), report.audience)
        for subject in report.subjects:
            _write(os.path.join(folder, subject.label.lower()), partial(_add_run, subject=subject), report.audience)
    except OSError as error:
        raise StagerError(f"cannot write the event files: {describe(error)}") from None


def _write(folder: str, add: Callable[[Any], None], audience: int) -> None:
    # tensorboardX takes no mode for its files, and would overwrite one of the same second.
    with tempfile.TemporaryDirectory(prefix="stager-events-") as drafts:
        with _tensorboardx().SummaryWriter(drafts, filename_suffix=f".stager-{uuid.uuid4().hex[:8]}") as writer:
            add(writer)
        os.makedirs(folder, exist_ok=True)
        for draft in Path(drafts).iterdir():
            overwrite(os.path.join(folder, draft.name), draft.read_bytes(), audience)


def _add_shared(writer: Any, report: Report) -> None:
    lines = [f"{subject.label or 'Source'}: {subject.name} ({subject.about})" for subject in report.subjects]
    lines += [report.explanation, *(f"Warning: {warning}" for warning in report.warnings)]
    heading = ["Figure", *(subject.label or "Value" for subject in report.subjects)]
    table = _table([heading, *([figure.name, *figure.texts] for figure in report.figures)])
    writer.add_text("io/summary", "\n\n".join([*map(_plain, filter(None, lines)), table]), 0)
    if report.verdict:
        writer.add_text("io/comparison", _finding(report.verdict), 0)
    _add_plot(writer, "bandwidth", bandwidth_plot(report.subjects, 9))
    for chart in report.charts:
        _add_plot(writer, chart.title, bar_plot(chart))


def _add_run(writer: Any, subject: Subject) -> None:
    run = subject.run
    writer.add_text("io/findings", "\n\n".join(map(_finding, subject.findings)) or NO_FINDINGS, 0)
    for name, make in _LISTINGS.items():
        listing = make(subject.facts)
        writer.add_text(f"io/{name}", _table([listing.heading, *listing.rows]), 0)
    if subject.unknowns:
        writer.add_text("io/not_in_this_profile", _table([["What", "Why"], *map(list, subject.unknowns)]), 0)
    for total, value in [("seconds", run.seconds), *run.totals.items()]:
        if not pd.isna(value):
            writer.add_scalar(f"io_totals/{total}", value, 0, run.start.timestamp())
    # A step must be a whole number; microseconds keep those of the shortest runs apart.
    for name in ("read", "write"):
        for start, rate in zip(run.timeline.index, run.timeline[name], strict=True):
            writer.add_scalar(
                f"io_bandwidth/{name}_MB_per_s", rate / 1e6, round(start * 1e6), run.start.timestamp() + start
            )
    for lanes in subject.lanes:
        _add_plot(writer, "activity" + " by layer" * (lanes.by == "layer"), lanes_plot(lanes, run.seconds, 9))
    _add_plot(writer, "by rank or process", users_plot(subject.facts, 9))


def _add_plot(writer: Any, title: str, figure: Figure | None) -> None:
    if figure is not None:
        canvas: Any = FigureCanvasAgg(figure)
        canvas.draw()
        name = re.sub(r"\W+", "_", title.lower().replace("/", ""))
        writer.add_image(f"io_plots/{name}", np.asarray(canvas.buffer_rgba())[..., :3], 0, dataformats="HWC")


def _plain(text: str) -> str:
    """TensorBoard reads text as Markdown."""
    return re.sub(r"[\\`*_\[\]|]", lambda mark: f"&#{ord(mark[0])};", html.escape(printable(text), quote=False))


def _finding(finding: Finding) -> str:
    parts = [f"### {_plain(finding.title)}", _plain(finding.evidence), f"**What to do:** {_plain(finding.advice)}"]
    return "\n\n".join([*parts, *([f"`{finding.command}`"] if finding.command else [])])


def _table(rows: list[list[str]]) -> str:
    heading, *body = (f"| {' | '.join(map(_plain, row))} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *body])
