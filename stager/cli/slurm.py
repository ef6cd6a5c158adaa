"""Set up the Slurm plugin (for administrators)."""

import argparse

from stager.slurm.install import install


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    summary = "build the plugin, write a site file and print the line for plugstack.conf"
    install = actions.add_parser("install", help=summary, description=summary, allow_abbrev=False)
    install.add_argument("--prefix", required=True, metavar="DIR", help="where to put them; every node must see it")
    install.add_argument("--scratch", metavar="DIR", help="the node-local folder for copies (default: /tmp)")


def main(args: argparse.Namespace) -> int:
    print(install(args.prefix, args.scratch))
    return 0
