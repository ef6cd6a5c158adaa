"""The report as one HTML page that needs no script and no network."""

import base64
import io
import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

import stager
from stager.report.facts import io_seconds
from stager.report.layers import LIBRARIES
from stager.report.listings import Listing, costliest_files, costliest_folders, costliest_shared, layer_listing
from stager.report.parts import ALL_RANKS
from stager.report.plots import bandwidth_plot, lanes_plot, users_plot
from stager.report.report import NO_FINDINGS, Report, Subject
from stager.report.wording import duration, share
from stager.util.atomic import overwrite
from stager.util.errors import StagerError, printable

_WIDE, _NARROW = 11.0, 3.6  # inches


class Picture(NamedTuple):
    wide: str
    narrow: str


def write_page(report: Report, path: str) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(os.path.join(os.path.dirname(__file__), "templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["printable"] = printable
    longest = max(subject.run.seconds for subject in report.subjects)
    page = environment.get_template("report.html").render(
        report=report,
        version=stager.__version__,
        no_findings=NO_FINDINGS,
        listings=_listings,
        users=lambda subject: _picture(partial(users_plot, subject.facts)),
        left_out=_left_out,
        basis=_basis,
        bandwidth=_picture(partial(bandwidth_plot, report.subjects)),
        activity=lambda lanes: _picture(partial(lanes_plot, lanes, longest)),
    )
    try:
        overwrite(path, page.encode(), report.audience)
    except OSError as error:
        raise StagerError(f"{path}: cannot write the report: {error.strerror}") from None


def _basis(subject: Subject) -> str:
    timeline = subject.run.timeline
    if not timeline.empty:
        return f"From {timeline.attrs['basis']}, in steps of {duration(timeline.attrs['step'])}."
    if not subject.run.bandwidth["bytes"].fillna(1).any():
        return "No data was read or written."
    return "This profile cannot tell when its bytes moved."


def _listings(subject: Subject) -> list[Listing]:
    makers = [layer_listing] if subject.run._tables.layers & LIBRARIES else []
    listings = (make(subject.facts) for make in (*makers, costliest_folders, costliest_files, costliest_shared))
    return [listing for listing in listings if listing.rows]


def _left_out(subject: Subject) -> str:
    if ALL_RANKS not in subject.run.ranks.index:
        return ""
    part = share(io_seconds(subject.run.ranks)[ALL_RANKS], subject.facts.io_seconds)
    return f"Without the files that all ranks used, which took {part} of the time: Darshan does not split them by rank."


def _picture(draw: Callable[[float], Figure | None]) -> Picture | None:
    """Drawn twice, so that its text stays legible on a phone."""
    addresses = []
    for width in (_WIDE, _NARROW):
        if (figure := draw(width)) is None:
            return None
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None})
        addresses.append("data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())
    return Picture(*addresses)
