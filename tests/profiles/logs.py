"""The recorded Darshan logs, and small made-up profiles."""

import csv
import gzip
import os
from pathlib import Path

from stager.profiles import Files, Profile, Totals, read_profile
from stager.profiles.darshan.logs import find_library
from tests.support.needs import need

LOGS = Path(__file__).parents[1] / "data" / "darshan"


def folder(name):
    need(find_library(), "PyDarshan")
    return LOGS / name


def log(name):
    """The first log of a run, which is its parent process's."""
    return min(folder(name).glob("*.darshan"))


def truth(name):
    with gzip.open(LOGS / name / "truth.tsv.gz", "rt") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read(*sources, remap=()):
    return read_profile([str(source) for source in sources], [(old, str(new)) for old, new in remap])


def by_name(files, column):
    return dict(zip((os.fsdecode(os.path.basename(path)) for path in files.path), column.tolist(), strict=True))


def profile_of(paths, **columns):
    files = Files.of([os.fsencode(path) for path in paths], **{"opens": 1, "reads": 1} | columns)
    return Profile(files, Totals.of(files))


def planned(plan):
    return [os.fsdecode(entry.path) for entry in plan.entries()]
