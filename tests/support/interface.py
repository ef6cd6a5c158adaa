"""What the command line and the plugin take today."""

import argparse
import re

from stager.cli import _parser
from tests.support import CHECKOUT


def commands(parser=None):
    """Each command's arguments, by its name from `stager` on."""
    parser = parser or _parser([])
    name = " ".join(parser.prog.split())
    found = {name: []}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                found |= commands(subparser)
        elif not isinstance(action, argparse._HelpAction):
            found[name].append(action)
    return found


def flags(actions):
    return {flag for action in actions for flag in action.option_strings}


def plugin_options():
    source = (CHECKOUT / "plugins/slurm_spank/options.c").read_text()
    return {f"--{name}": value for name, value in re.findall(r'\{"(stage-\w+)", "([^"]+)"', source)}
