"""Show each node's progress, hits and failures for a Slurm job with a --stage option, during and after it."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", nargs="?", metavar="JOB", help="its id (default: your latest staged job)")
    parser.add_argument("--json", action="store_true", help="print the same for scripts")


def main(args: argparse.Namespace) -> int:
    from stager.slurm import status

    board = status.find_board(args.job)
    if args.json:
        print(status.as_json(board))
    else:
        status.show(board)
    return 0
