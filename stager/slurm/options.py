"""The --stage-* options: checked at submission, and turned into a request on each node."""

import os
import random
from collections.abc import Mapping

from stager.agent.request import Request, parse_wait
from stager.config import Config
from stager.errors import StagerError
from stager.slurm.facts import JobFacts
from stager.units import parse_size

_CHECKS = ("open", "step", "never")
_ARRAY_JITTER_SECONDS = 2


def check_option(name: str, value: str) -> str | None:
    """Raises for a value that must be refused, and may give a warning."""
    if not value:
        raise StagerError(f"--stage-{name} needs a value")
    if name == "policy":
        from stager.planning.policy import load_policy

        load_policy(value)
    elif name in ("profile", "manifest"):
        path = _absolute(value, os.getcwd())
        if "://" not in path and not os.path.exists(path):
            return f"{path} does not exist; unless it does when the job starts, nothing will be staged"
    else:
        _parse(name, value)
    return None


def _parse(name: str, value: str) -> int | None:
    """Gives a budget's size."""
    try:
        if name == "wait":
            parse_wait(value)
        elif name == "check" and value.lower() not in _CHECKS:
            raise ValueError(f"'{value}' is not open, step or never")
        return parse_size(value) if name == "budget" else None
    except ValueError as error:
        raise StagerError(f"--stage-{name}: {error}") from None


def _absolute(path: str, folder: str) -> str:
    return path if "://" in path else os.path.join(folder, os.path.expanduser(path))


def make_request(options: Mapping[str, str], submit_folder: str, facts: JobFacts, config: Config) -> Request:
    """The submitting process is the user's own, so nothing here relies on its checks."""
    parsed = {name: _parse(name, value) for name, value in options.items()}
    asked = parsed.get("budget", facts.temporary_disk)
    manifest, profile = (
        options.get(name) and _absolute(options[name], submit_folder) for name in ("manifest", "profile")
    )
    return Request(
        manifest=manifest or None,
        profiles=(profile,) if profile else (),
        name=None if manifest or profile else facts.name or "job",
        work_folder=submit_folder if os.access(submit_folder, os.X_OK) else "/",
        policy=options.get("policy", Request.policy),
        model=config.model,
        budget=min((size for size in (asked, config.budget) if size is not None), default=None),
        wait=options.get("wait", Request.wait),
        check=options.get("check", Request.check).lower(),
        nodes=facts.nodes,
        opens_per_second=config.opens_per_second,
        bytes_per_second=config.bytes_per_second,
        start_delay=random.uniform(0, _ARRAY_JITTER_SECONDS) if facts.in_array else 0,
        keep=True,  # until the epilog
    )
