"""Sum up a manifest, or list its files in copy order."""

import argparse
import sys

from stager.sources.packs import read_plan
from stager.util.errors import UsageError, printable, say
from stager.util.units import count, format_size

_EXAMPLES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("manifest", metavar="MANIFEST")
    parser.add_argument("--paths", action="store_true", help="print every source path, and nothing else")
    parser.add_argument("-0", dest="nul", action="store_true", help="end each path with NUL, as for xargs -0")


def main(args: argparse.Namespace) -> int:
    if args.nul and not args.paths:
        raise UsageError("-0 goes with --paths")
    # A pipe must not get the first half of a manifest that is wrong further down.
    entries = list(read_plan(args.manifest, say))
    if args.paths and sys.stdout.isatty() and not args.nul:
        sys.stdout.writelines(f"{printable(entry.path)}\n" for entry in entries)
    elif args.paths:
        sys.stdout.buffer.writelines(entry.path + (b"\0" if args.nul else b"\n") for entry in entries)
    else:
        sizes = [entry.size for entry in entries if entry.size is not None]
        unknown = f", not counting {len(entries) - len(sizes):,} of unknown size" if len(sizes) < len(entries) else ""
        print(f"{count(len(entries), 'file')}, {format_size(sum(sizes))}{unknown}")
        for path, size in entries[:_EXAMPLES]:
            print(f"{'?' if size is None else format_size(size):>11}  {printable(path)}")
        if len(entries) > _EXAMPLES:
            print(f"and {len(entries) - _EXAMPLES:,} more; --paths lists them all")
    return 0
