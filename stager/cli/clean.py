"""Remove your copies that no running job uses, including those of `stager stage`, and empty your node cache."""

import argparse
import os

from stager.job.session import remove_abandoned
from stager.settings.config import load_config
from stager.sources.cache_places import cache_places, remove_caches
from stager.store.scratch import known_folders
from stager.util.errors import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for option, what in (("--dest", "scratch"), ("--cache", "cache")):
        parser.add_argument(
            option,
            dest="folders",
            type=os.path.expanduser,
            metavar="DIR",
            action="append",
            help=f"look only in this {what} folder (default: in all that stager knows)",
        )


def main(args: argparse.Namespace) -> int:
    config = load_config()
    caches = cache_places(config, args.folders)
    removed = remove_abandoned([*known_folders(config.scratch, args.folders), *caches], staged_too=True)
    removed += remove_caches(caches)
    print("\n".join(f"removed {printable(folder)}" for folder in removed) or "nothing to remove")
    return 0
