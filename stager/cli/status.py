"""Show each node's progress, hits and failures for a Slurm job with a --stage option, and your cache on this node."""

import argparse
import os


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", nargs="?", metavar="JOB", help="its id (default: your latest staged job)")
    parser.add_argument(
        "--cache", type=os.path.expanduser, action="append", metavar="DIR", help="show only the cache in this folder"
    )
    parser.add_argument("--json", action="store_true", help="print the same for scripts")


def main(args: argparse.Namespace) -> int:
    from stager.settings.config import load_config
    from stager.slurm import status
    from stager.slurm.job_directory import boards
    from stager.sources.cache_places import cache_places, contents
    from stager.util.errors import printable

    caches = [contents(place) for place in cache_places(load_config(), args.cache)]
    only_caches = not args.job and (args.cache or (caches and not boards()))
    directory = None if only_caches else status.find_job_directory(args.job)
    if args.json:
        print(status.as_json(directory, caches))
        return 0
    if directory:
        status.show(directory)
    for line in map(str, caches) if caches or directory else ["nothing is cached there"]:
        print(printable(line))
    return 0
