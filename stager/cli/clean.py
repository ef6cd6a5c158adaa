"""Remove your copies that no running job uses, including those of `stager stage`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dest", metavar="DIR", action="append", help="the scratch folder (default: all that stager would consider)"
    )


def main(args: argparse.Namespace) -> int:
    from stager.agent.leftovers import remove_abandoned
    from stager.config import load_config
    from stager.errors import printable
    from stager.staging.scratch import known_folders

    removed = remove_abandoned(known_folders(load_config().scratch, args.dest), staged_too=True)
    print("\n".join(f"removed {printable(folder)}" for folder in removed) or "nothing to remove")
    return 0
