"""What matplotlib draws: anything over time, and bar charts for TensorBoard. No name of the user's is drawn."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from stager.report.charts import Bars
from stager.report.frames import Run
from stager.report.report import Subject
from stager.report.timeline import spread, take

# These read on a light page and on a dark one.
BLUE, GREY, ORANGE, INK = "#3b82d6", "#9aa3af", "#e08a2e", "#7b8493"
_MOST_LANES = 48


def bandwidth_plot(subjects: list[Subject], width: float) -> Figure | None:
    if all(subject.run.timeline.empty for subject in subjects):
        return None
    figure, axes = _axes(width, 2.7)
    for subject in subjects:
        timeline = subject.run.timeline
        for name in timeline.columns[timeline.sum() > timeline.to_numpy().sum() / 1000]:  # else a line at zero
            edges = np.append(timeline.index, timeline.index[-1] + timeline.attrs["step"])
            before = subject.label == "Before"
            color = GREY if before else BLUE if name == "read" else ORANGE
            style = ":" if before and name == "write" else "-"
            label = f"{subject.label} {name}".strip().lower()
            axes.stairs(timeline[name], edges, color=color, linestyle=style, linewidth=1.4, label=label)
            axes.stairs(timeline[name], edges, color=color, fill=True, alpha=0.16)
    axes.set(xlim=(0, max(subject.run.seconds for subject in subjects)), ylim=(0, None))
    axes.xaxis.set_major_formatter(_seconds())
    axes.yaxis.set_major_formatter(EngFormatter("B/s"))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.grid(axis="y", color=INK, alpha=0.2)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4 if width > 6 else 2, frameon=False, labelcolor=INK)
    return figure


def activity_plot(run: Run, seconds: float, width: float) -> Figure | None:
    """A lane for each process, or for several neighbours if there are many."""
    if run._transfers is None:
        return None
    batches, _, edges = run._transfers
    processes = np.unique(np.concatenate([np.unique(rows["process"]) for rows in batches()]))
    if len(processes) < 2 or (run._tables.processes["members"][processes] > 1).any():
        return None
    each = -(-len(processes) // _MOST_LANES)
    lanes = np.zeros((-(-len(processes) // each), len(edges) - 1))
    for rows in batches():
        places = np.searchsorted(processes, rows["process"]) // each
        for lane in np.unique(places):
            lanes[lane] += spread(take(rows, places == lane), edges) / edges[1]
    figure, axes = _axes(width, min(1.3 + 0.16 * len(lanes), 4))
    colors = LinearSegmentedColormap.from_list("", [BLUE + "10", BLUE])
    place = (0, edges[-1], len(lanes) - 0.5, -0.5)
    image = axes.imshow(lanes, colors, PowerNorm(0.5, vmin=0), aspect="auto", interpolation="none", extent=place)
    ticks = range(0, len(lanes), -(-len(lanes) // 12))
    axes.set_yticks(ticks, [f"process {processes[lane * each]}{'+' * (each > 1)}" for lane in ticks])
    axes.set_xlim(0, seconds)
    axes.xaxis.set_major_formatter(_seconds())
    side: Any = {"location": "top", "shrink": 0.3 if width > 6 else 0.9, "anchor": (1, 0), "aspect": 30}
    scale = figure.colorbar(image, format=EngFormatter("B/s"), ticks=MaxNLocator(2), **side)
    scale.ax.tick_params(colors=INK, length=0)
    scale.ax.set_frame_on(False)
    return figure


def bar_plot(chart: Bars) -> Figure:
    rows, runs = chart.rows, len(chart.values.columns)
    figure, axes = _axes(6, 0.6 + 0.3 * len(rows) * runs)
    for run, color in enumerate([GREY, BLUE][-runs:]):
        lengths, texts = zip(*(bars[run] for _, bars in rows), strict=True)
        places = np.arange(len(rows)) + (run - (runs - 1) / 2) * 0.4
        bars = axes.barh(places, lengths, 0.75 / runs, color=color, label=["before", "after"][run])
        axes.bar_label(bars, texts, padding=4)
    axes.set_yticks(range(len(rows)), [label for label, _ in rows])
    axes.set(xticks=[], xlim=(0, 1.25), title=chart.title)
    axes.invert_yaxis()
    if runs > 1:
        figure.legend(loc="outside lower right", ncols=2, frameon=False)
    return figure


def _seconds() -> Any:
    return lambda seconds, _: f"{seconds:,.6g} s"


def _axes(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    axes = figure.subplots()
    axes.set_frame_on(False)
    axes.tick_params(colors=INK, length=0, pad=6)
    axes.xaxis.set_major_locator(MaxNLocator(8 if width > 6 else 3))
    return figure, axes
