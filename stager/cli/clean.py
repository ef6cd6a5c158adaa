"""Remove your copies that no running job uses, including those of `stager stage`, and empty your node cache."""

import argparse
import os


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
    from stager.agent.caches import cache_places, remove_caches
    from stager.agent.leftovers import remove_abandoned
    from stager.config import load_config
    from stager.errors import printable
    from stager.staging.scratch import known_folders

    config = load_config()
    caches = cache_places(config, args.folders)
    removed = remove_abandoned([*known_folders(config.scratch, args.folders), *caches], staged_too=True)
    removed += remove_caches(caches)
    print("\n".join(f"removed {printable(folder)}" for folder in removed) or "nothing to remove")
    return 0
