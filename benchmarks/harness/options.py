"""The options that the benchmarks have in common."""

import argparse
from pathlib import Path

from benchmarks.slowfs import PRESETS


def _positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _presets(text: str) -> list[str]:
    names = text.split(",")
    if not set(names) <= set(PRESETS):
        raise argparse.ArgumentTypeError(f"the presets are {', '.join(PRESETS)}")
    return names


def parser(
    description: str | None, files: int = 10_000, presets: str = "pfs,busy-pfs", repeats: int = 5
) -> argparse.ArgumentParser:
    """The arguments are this benchmark's defaults. It may add options of its own."""
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = options.add_argument
    add("--files", type=_positive, default=files, metavar="N", help="size of the data set; targets are for the default")
    add("--repeats", type=_positive, default=repeats, metavar="N", help="runs of each method that takes under 30 s")
    add("--preset", type=_presets, default=presets, dest="presets", metavar="NAME,...", help="the emulated storage")
    add("--only", type=lambda text: text.split(","), metavar="METHOD,...", help="run these and the baseline")
    add("--limit", type=_positive, default=60, metavar="SECONDS", help="stop a run here and report a lower bound")
    add("--keep-data", type=Path, metavar="DIR", help="make the data sets here, best on tmpfs, and reuse them")
    add("--json", type=Path, metavar="FILE", help="append each table to this file as one line")
    return options


def add_peers_environment(options: argparse.ArgumentParser) -> None:
    options.add_argument(
        "--peers",
        type=lambda text: Path(text).resolve(),
        default="build/peers",
        metavar="DIR",
        help="a Python environment with DLIO and LitData",
    )
