"""Options that several commands share."""

import argparse
from collections.abc import Callable
from typing import TypeVar

from stager.util.errors import UsageError, refuse_credentials
from stager.util.units import parse_size

T = TypeVar("T")
DEFAULT_POLICY = "small-files"


def checked(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Let argparse show the parser's own message instead of "invalid value"."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def _parse_remap(text: str) -> tuple[str, str]:
    refuse_credentials(text)
    old, equals, new = text.partition("=")
    if not (old and equals and new):
        raise ValueError(f"'{text}' is not OLD=NEW")
    return old, new


def add_policy(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--policy", default=DEFAULT_POLICY, metavar="NAME|FILE", help="which files to stage (default: %(default)s)"
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", metavar="FILE", help="from `stager calibrate`, for --policy learned (default: the site file's)"
    )


def add_budget(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--budget", type=checked(parse_size), metavar="SIZE", help="the most space to use, as in 20GB")


def add_remap(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--remap",
        type=checked(_parse_remap),
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="the profile's folder OLD is NEW here; may be repeated",
    )


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program and its arguments")


def command(args: argparse.Namespace) -> list[str]:
    words: list[str] = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not words:
        raise UsageError("no command was given", "put it last, after --")
    return words
