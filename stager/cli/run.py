"""Run a command while its files are copied to this node, and serve its reads from the copies.

The command starts at once and needs no change. Whatever fails in staging, it runs on from the source.
"""

import argparse
import os

from stager.cli import _options
from stager.job.run import run_staged
from stager.settings.request import Request, parse_wait, scratch_at
from stager.util.errors import StagerError, UsageError, say
from stager.util.paths import working_folder


def _wait(text: str) -> str:
    parse_wait(text)
    return text


class _OnlyOnce(argparse.Action):
    def __call__(self, parser: object, args: argparse.Namespace, value: object, option: object = None) -> None:
        if args.manifest not in (None, value):
            advice = "join tars with cat, pack the data together, or give each manifest as a --profile"
            raise argparse.ArgumentError(self, f"a job has only one; {advice}")
        args.manifest = value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--manifest M | --profile SOURCE | --name NAME] [--outputs DIR] [options] -- COMMAND..."
    plan = parser.add_mutually_exclusive_group()
    plan.add_argument(
        "--manifest", action=_OnlyOnce, metavar="M", help="stage the files of this manifest, pack, or TAR=FOLDER"
    )
    plan.add_argument(
        "--profile",
        action="append",
        default=[],
        metavar="SOURCE",
        help="plan from this Darshan log, trace, recording, folder, URL or file list; may be repeated",
    )
    plan.add_argument("--name", help="record the run under this name, and plan from the earlier runs of that name")
    parser.add_argument("--outputs", metavar="DIR", help="drain to this folder what the job writes in $STAGER_OUTPUTS")
    _options.add_policy(parser)
    _options.add_model(parser)
    _options.add_remap(parser)
    parser.add_argument("--dest", metavar="DIR", help="the scratch folder (default: configured, or found)")
    _options.add_budget(parser)
    parser.add_argument(
        "--wait",
        type=_options.checked(_wait),
        default="none",
        metavar="none|all|SIZE|PERCENT%",
        help="hold the command until this much is local (default: none)",
    )
    parser.add_argument(
        "--check",
        type=str.lower,
        choices=("open", "step", "never"),
        default="open",
        help="when a copy is compared with its source (default: open)",
    )
    parser.add_argument("--cache", metavar="DIR", help="keep the copies in this node-local folder for later jobs")
    parser.add_argument("--stats", type=os.path.expanduser, metavar="FILE", help="write the summary there as JSON")
    parser.add_argument(
        "--no-preload", action="store_true", help="leave LD_PRELOAD alone; only stager.open and stager.resolve redirect"
    )
    _options.add_command(parser)


def main(args: argparse.Namespace) -> int:
    command = _options.command(args)
    if not (args.manifest or args.profile or args.name or args.outputs):
        raise UsageError("nothing says what to stage", "give --manifest, --profile or --name, or --outputs")
    if args.outputs is not None and ("://" in args.outputs or not args.outputs or os.path.isfile(args.outputs)):
        raise UsageError(f"--outputs: '{args.outputs}' is not a folder")
    if args.policy != _options.DEFAULT_POLICY and not os.path.exists(os.path.expanduser(args.policy)):
        from stager.planning.policy import load_policy

        try:
            load_policy(args.policy)
        except StagerError as error:
            raise UsageError(error.message, error.hint) from None
    if args.manifest and args.policy != _options.DEFAULT_POLICY:
        say("warning: all of a manifest is staged; to choose from it by --policy, give it as --profile")
    request = Request(
        manifest=args.manifest,
        profiles=tuple(args.profile),
        name=args.name,
        work_folder=working_folder(),
        policy=args.policy,
        model=args.model,
        remap=tuple(args.remap),
        scratch=scratch_at(args.dest),
        budget=args.budget,
        wait=args.wait,
        check=args.check,
        cache=os.path.abspath(os.path.expanduser(args.cache)).replace("$", "$$") if args.cache else None,
    )
    return run_staged(request, command, args.stats, not args.no_preload, args.outputs)
