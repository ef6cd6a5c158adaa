"""Choose the files worth staging, and show why.

A source is a Darshan log, a Recorder or DFTracer trace, a folder of these, a data folder, a URL such as
s3://bucket/prefix, or a list with one path or URL a line.
"""

import argparse
import json
import os
import shlex

from rich.console import Console

from stager.cli._options import DEFAULT_POLICY, add_budget, add_model, add_policy, add_remap
from stager.planning.breakdown import as_json
from stager.planning.budget import usable_budget
from stager.planning.display import print_plan
from stager.planning.model_file import load_model
from stager.planning.plan import make_plan
from stager.planning.policy import load_policy
from stager.profiles import read_profile
from stager.settings.config import load_config
from stager.store.manifest import is_manifest, write_manifest
from stager.util.errors import UsageError
from stager.util.terminal import print_commands


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="what an earlier run read, or the data itself")
    add_policy(parser)
    add_model(parser)
    add_budget(parser)
    add_remap(parser)
    parser.add_argument("-o", "--output", type=os.path.expanduser, metavar="MANIFEST", help="write the plan here")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def main(args: argparse.Namespace) -> int:
    if args.output and os.path.isfile(args.output) and os.path.getsize(args.output) and not is_manifest(args.output):
        raise UsageError(f"{args.output} exists and is not a manifest", "remove it, or give -o another name")
    policy = load_policy(args.policy)
    model = load_model(args.model or load_config().model) if args.model or policy.use_model else None
    plan = make_plan(read_profile(args.sources, args.remap), policy, budget=usable_budget(args.budget), model=model)
    if args.output:
        comment = f"{len(plan.chosen):,} files by the policy {policy.name}"
        write_manifest(args.output, plan.entries(), comment, plan.audience())
    if args.json:
        print(json.dumps(as_json(plan), indent=2))
        return 0
    console = Console()
    print_plan(plan, console)
    if len(plan.chosen):
        wait = " --wait all" if plan.wait_advice else ""
        run = f"stager run --manifest {shlex.quote(args.output or 'job.manifest')}{wait} -- COMMAND..."
        if args.output:
            print_commands(console, "the manifest is written; run the job on it", [run])
        else:
            print_commands(console, "write the manifest, then run the job on it", [_with_output(args), run])
    return 0


def _with_output(args: argparse.Namespace) -> str:
    words = ["stager", "plan", *args.sources]
    words += [] if args.policy == DEFAULT_POLICY else ["--policy", args.policy]
    words += ["--model", args.model] if args.model else []
    words += [] if args.budget is None else ["--budget", str(args.budget)]
    words += [word for old, new in args.remap for word in ("--remap", f"{old}={new}")]
    return shlex.join([*words, "-o", "job.manifest"])
