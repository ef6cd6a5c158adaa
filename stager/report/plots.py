"""What matplotlib draws: anything over time or over ranks, and bar charts for TensorBoard."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import EngFormatter, MaxNLocator

from stager.report.charts import Bars
from stager.report.facts import Facts
from stager.report.lanes import Lanes
from stager.report.report import Subject
from stager.report.wording import rate

# These read on a light page and on a dark one.
BLUE, GREY, ORANGE, INK = "#3b82d6", "#9aa3af", "#e08a2e", "#7b8493"
_MOST_STEPS = 256
_VERBS = (("read", BLUE), ("write", ORANGE), ("metadata", GREY))
_PANELS = (
    ("Time in I/O", "s", ("read_seconds", "write_seconds", "metadata_seconds")),
    ("Bytes", "B", ("bytes_read", "bytes_written")),
    ("Bandwidth in calls", "B/s", ("read_bandwidth", "write_bandwidth")),
)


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


def lanes_plot(lanes: Lanes, seconds: float, width: float) -> Figure:
    """Reads are blue, and writes orange. Where there are both, each takes half of a lane."""
    read, written = lanes.rates.sum(axis=(0, 2)) > lanes.rates.sum() / 1000
    halves = (lanes.rates * [[1], [-1]])[:, [read, written]]
    count, most = len(lanes.labels), lanes.rates.max() or 1
    figure, axes = _axes(width, min(1.3 + 0.16 * halves.shape[1] * count, 4.5))
    colors = LinearSegmentedColormap.from_list(
        "", [(0, ORANGE), (0.499, ORANGE + "10"), (0.501, BLUE + "10"), (1, BLUE)]
    )
    # The square root keeps slow spells visible.
    scale = FuncNorm((lambda x: np.sign(x) * np.sqrt(abs(x)), lambda x: np.sign(x) * x**2), -most, most)
    rows, place = halves.reshape(-1, halves.shape[2]), (0, lanes.edges[-1], count - 0.5, -0.5)
    rows = np.ma.masked_where(abs(rows) < most / 1e9, rows)
    image = axes.imshow(rows, colors, scale, aspect="auto", interpolation="none", extent=place)
    axes.hlines(np.arange(count + 1) - 0.5, 0, seconds, color=INK, alpha=0.25, linewidth=0.5, clip_on=False)
    ticks = range(0, count, -(-count // 12))
    axes.set_yticks(ticks, [lanes.labels[lane] for lane in ticks])
    axes.set(xlim=(0, seconds), ylim=place[2:])
    axes.xaxis.set_major_formatter(_seconds())
    side: Any = {"location": "top", "shrink": 0.3 if width > 6 else 0.75, "anchor": (0.9, 0), "aspect": 30}
    legend = figure.colorbar(image, **side)
    legend.set_ticks([-most, 0, most], labels=[f"write {rate(most)}", "0", f"read {rate(most)}"])
    legend.ax.set_xlim(-most * written, most * read)
    legend.ax.tick_params(colors=INK, length=0)
    legend.ax.set_frame_on(False)
    return figure


def users_plot(facts: Facts, width: float) -> Figure | None:
    """Time, bytes and bandwidth of each rank or process. If there are many, a step is the mean of some neighbours."""
    table = facts.users
    if len(table) < 2:
        return None
    each = -(-len(table) // _MOST_STEPS)
    means = table.groupby(np.arange(len(table)) // each).mean()
    edges = np.minimum(np.arange(len(means) + 1) * each, len(table)) - 0.5
    middles, few = (edges[1:] + edges[:-1]) / 2, len(means) <= 32
    by = str(table.index.name) + f", in means of {each:,}" * (each > 1)
    figure = Figure((width, 2.4 if width > 6 else 6), layout=ConstrainedLayoutEngine(wspace=0.08))
    panels = figure.subplots(*((1, 3) if width > 6 else (3, 1)))
    for axes, (title, unit, columns) in zip(panels, _PANELS, strict=True):
        _style(axes, 4)
        base = np.zeros(len(means))
        for name, (label, color) in zip(columns, _VERBS, strict=False):
            values = means[name].to_numpy(float, na_value=np.nan)
            top = base + np.nan_to_num(values)
            if unit == "B/s":  # rates do not add up
                axes.plot(middles, values, "o", color=color, markersize=5 if few else 2, clip_on=False)
            elif few:
                axes.bar(middles, top - base, 0.7, base, color=color, label=label)
            else:
                axes.stairs(top, edges, baseline=base, fill=True, color=color, label=label)
            base = top
        axes.set_title(title, color=INK, fontsize="medium", loc="left")
        axes.set(xlim=edges[[0, -1]], ylim=(0, axes.get_ylim()[1] * 1.05), xlabel=by)
        axes.xaxis.label.set_color(INK)
        ticks = range(0, len(table), -(-len(table) // 6))
        axes.set_xticks(ticks, [str(table.index[place]) for place in ticks])
        axes.yaxis.set_major_formatter(EngFormatter(unit))
        axes.yaxis.set_major_locator(MaxNLocator(4))
        axes.grid(axis="y", color=INK, alpha=0.2)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False, labelcolor=INK
    )
    return figure


def bar_plot(chart: Bars) -> Figure:
    rows, runs = chart.rows, len(chart.values.columns)
    figure, axes = _axes(6, 0.6 + 0.3 * len(rows) * runs)
    for run, color in enumerate([GREY, BLUE][-runs:]):
        lengths, texts = zip(*(bars[run] for _, bars in rows), strict=True)
        places = np.arange(len(rows)) + (run - (runs - 1) / 2) * 0.4
        bars = axes.barh(places, lengths, 0.75 / runs, color=color, label=["before", "after"][run])
        axes.bar_label(bars, texts, padding=4)
    axes.set_yticks(range(len(rows)), [label for label, _ in rows], parse_math=False)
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
    _style(axes, 8 if width > 6 else 3)
    return figure, axes


def _style(axes: Axes, ticks: int) -> None:
    axes.set_frame_on(False)
    axes.tick_params(colors=INK, length=0, pad=6)
    axes.xaxis.set_major_locator(MaxNLocator(ticks))
