"""The command line. Each public module here is one command, with `add_arguments(parser)` and `main(args)`."""

import argparse
import atexit
import gc
import importlib
import os
import re
import signal
import sys
from typing import NoReturn

import stager
from stager.cli import _streams
from stager.job.parent import parent
from stager.util.errors import StagerError, describe, printable, say

_SECRET = r"(?i)((?<![\w/-])[\w-]*(?:token|secret|passw|key)[\w-]*=|--[\w-]*(?:token|secret|passw|key)[\w-]* )\S+"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Hide secrets: argparse quotes what was typed, and a job's log is often readable by others."""
        super().error(re.sub(_SECRET, r"\1***", printable(message)))


def _commands() -> list[str]:
    names = os.listdir(os.path.dirname(__file__))
    return sorted(name.removesuffix(".py") for name in names if name[0].isalpha())


def _parser(argv: list[str]) -> argparse.ArgumentParser:
    parser = _Parser(prog="stager", description=stager.__doc__, epilog="Try `stager demo` first.")
    parser.add_argument("--version", action="version", version=f"stager {stager.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands = _commands()
    if argv and argv[0] in (*commands, "--version"):  # importing every command would delay a job's start
        commands = [name for name in commands if name == argv[0]]
    for name in commands:
        module = importlib.import_module(f"{__name__}.{name}")
        description = module.__doc__ or ""
        subparser = subparsers.add_parser(
            name, help=description.splitlines()[0], description=description, allow_abbrev=False
        )
        subparser.set_defaults(main=module.main)
        module.add_arguments(subparser)
    return parser


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    gc.set_threshold(20_000)  # at Python's 700, imports and plans set off many collections that find nothing
    if argv[:1] not in (["run"], ["record"]):
        return _dispatch(argv)
    job_parent = parent()
    try:
        job_parent.exit(_dispatch(argv))
    except SystemExit as wrong_usage_or_help:
        _streams.drop_unwritable()
        job_parent.exit(int(wrong_usage_or_help.code or 0))


def _dispatch(argv: list[str]) -> int:
    _streams.prepare()
    atexit.register(gc.freeze)  # skips Python's last collection, which a job would wait for
    args = _parser(argv).parse_args(argv)
    try:
        status: int = args.main(args)
        print(end="", flush=True)
        return status
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (StagerError, OSError) as error:
        say(describe(error))
        return getattr(error, "exit_status", 1)
    except MemoryError:
        say("out of memory; the input names more files than this process's limit can hold")
        return 1
    except KeyboardInterrupt:
        _streams.drop_unwritable()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a script stops only if its command dies of the signal
        signal.raise_signal(signal.SIGINT)
        return 128 + signal.SIGINT
    finally:
        _streams.drop_unwritable()
