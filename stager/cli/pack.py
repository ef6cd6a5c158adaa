"""Write a manifest's files into tar shards, from which jobs stage with a few long reads.

DIR then serves wherever a MANIFEST does. Running it again resumes, and brings an outdated or damaged pack up to date.
"""

import argparse
import os

from rich.console import Console
from rich.progress import Progress

from stager.sources.packs.packing import make_pack
from stager.util.errors import say
from stager.util.units import count, format_size

_FAILURES_NAMED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("manifest", metavar="MANIFEST")
    parser.add_argument(
        "-o", "--output", type=os.path.expanduser, metavar="DIR", required=True, help="a new folder on shared storage"
    )


def main(args: argparse.Namespace) -> int:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("packing", total=None)
        pack = make_pack(args.manifest, args.output, lambda done, total: bar.update(task, completed=done, total=total))
    for failure in pack.failures[:_FAILURES_NAMED]:
        say(f"could not pack {failure}")
    if len(pack.failures) > _FAILURES_NAMED:
        say(f"could not pack {count(len(pack.failures) - _FAILURES_NAMED, 'more file')}")
    say(
        f"{count(pack.files, 'file')} ({format_size(pack.bytes)}) are in {count(pack.shards, 'shard')} "
        f"in {args.output}; {pack.shards_written:,} written now"
    )
    return 1 if pack.failures else 0
