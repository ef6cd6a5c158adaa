"""Drain outputs to their destination.

Inside a job with --outputs, this returns when all that is closed has arrived. Outside, it delivers what dead jobs have
left on this node, without overwriting newer work.
"""

import argparse
import os
import sys

from stager.job.environment import FOLDER_VARIABLE, OUTPUTS_VARIABLE
from stager.job.flushing import ask_drain, flush_abandoned, flush_running
from stager.settings.config import layered_config
from stager.store.scratch import known_folders
from stager.transfer.bandwidth import Bandwidth
from stager.transfer.outputs.copying import Carrier
from stager.transfer.outputs.folder import folders_on_this_node, notices
from stager.util.errors import StagerError, describe, say

_TAKEN_OVER_VARIABLE = "STAGER_FLUSHED_FOLDER"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dest", type=os.path.expanduser, metavar="DIR", help="look in this scratch folder too (default: all known)"
    )


def _flush_inside(bandwidth: Bandwidth) -> None:
    """Without a folder, the job writes straight to the destination."""
    if folder := os.environ.get(_TAKEN_OVER_VARIABLE):
        flush_running(folder, Carrier(bandwidth))
    elif (folder := os.environ.get(FOLDER_VARIABLE)) and not ask_drain(folder):
        # The preload library makes stubs pass for files in this process, and a drain must see them as they are.
        variables = os.environ | {FOLDER_VARIABLE: "", _TAKEN_OVER_VARIABLE: folder}
        os.execve(sys.executable, [sys.executable, "-m", "stager", "flush"], variables)


def main(args: argparse.Namespace) -> int:
    config, node = layered_config(None), os.uname().nodename
    bandwidth = Bandwidth(config.bytes_per_second)
    if OUTPUTS_VARIABLE in os.environ:
        _flush_inside(bandwidth)
        return 0
    status, found = 0, False
    for folder in folders_on_this_node(known_folders(config.scratch, args.dest and [args.dest])):
        try:
            if not flush_abandoned(folder, bandwidth):
                say(f"{folder} is in use by a job that still runs")
        except (StagerError, OSError) as error:
            say(describe(error))
            status = 1
        found = True
    for notice in notices():
        if notice.node != node:
            say(f"outputs for {notice.destination} are on {notice.node}; if their job has ended, run this there")
        elif not os.path.exists(notice.folder):
            say(f"{notice.folder} is gone, with whatever it still held for {notice.destination}")
            notice.path.unlink(missing_ok=True)
            status, found = 1, True
    if not found:
        say("no job has left outputs on this node")
    return status
