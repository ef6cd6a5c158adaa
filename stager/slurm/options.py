"""The --stage-* options. Light to import, since a submission waits for one check of each."""

import os

from stager.errors import StagerError, refuse_credentials
from stager.installation import bundled
from stager.pack_names import as_tar
from stager.units import parse_size

_CHECKS = ("open", "step", "never")
ANSWERS = {"yes": True, "no": False}


def check_option(name: str, value: str) -> str | None:
    """Raises for a value that must be refused, and may give a warning."""
    if not value:
        raise StagerError(f"--stage-{name} needs a value")
    if name == "policy":
        if f"{value}.yaml" not in os.listdir(bundled("policies")):
            from stager.planning.policy import load_policy

            load_policy(value)
    elif name in ("profile", "manifest"):
        refuse_credentials(value)
        path = absolute(value, os.getcwd())
        if "://" not in path and not os.path.exists(path) and not (name == "manifest" and as_tar(path)):
            return f"{path} does not exist; unless it does when the job starts, nothing will be staged"
    else:
        parse_option(name, value)
    return None


def parse_option(name: str, value: str) -> int | None:
    """Gives a budget's size."""
    try:
        if name == "wait":
            from stager.agent.request import parse_wait

            parse_wait(value)
        elif name == "check" and value.lower() not in _CHECKS:
            raise ValueError(f"'{value}' is not open, step or never")
        elif name == "broadcast" and value.lower() not in ANSWERS:
            raise ValueError(f"'{value}' is not yes or no")
        return parse_size(value) if name == "budget" else None
    except ValueError as error:
        raise StagerError(f"--stage-{name}: {error}") from None


def absolute(path: str, folder: str) -> str:
    return path if "://" in path else os.path.join(folder, os.path.expanduser(path))
