"""The --stage-* options. Light to import, since a submission waits for one check of each."""

import os
from collections.abc import Mapping

from stager.installation import bundled
from stager.settings.config import layered_config
from stager.settings.request import Request, parse_wait
from stager.store.pack_names import as_tar
from stager.util.errors import StagerError, refuse_credentials
from stager.util.units import parse_size

_CHECKS = ("open", "step", "never")
ANSWERS = {"yes": True, "no": False}


def check_option(name: str, value: str, site_file: str | None = None) -> str | None:
    """Raises for a value that must be refused, and may give a warning."""
    if not value:
        raise StagerError(f"--stage-{name} needs a value")
    if name == "policy":
        if value == "learned" or f"{value}.yaml" not in os.listdir(bundled("policies")):
            from stager.planning.policy import load_policy

            if load_policy(value).use_model:
                return _check_model(value, site_file)
    elif name in ("profile", "manifest"):
        refuse_credentials(value)
        path = absolute(value, os.getcwd())
        if "://" not in path and not os.path.exists(path) and not (name == "manifest" and as_tar(path)):
            return f"{path} does not exist; unless it does when the job starts, nothing will be staged"
    elif name == "outputs":
        refuse_credentials(value)
        if "://" in value or (os.path.exists(path := absolute(value, os.getcwd())) and not os.path.isdir(path)):
            raise StagerError(f"--stage-outputs: {value} is not a folder")
    else:
        parse_option(name, value)
    return None


def _check_model(policy: str, site_file: str | None) -> str | None:
    try:
        model = layered_config(site_file).model
    except StagerError:  # the nodes' own site file is the one that counts
        return None
    if model is None:
        raise StagerError(
            f"--stage-policy={policy} needs a storage model, and {site_file} names none",
            "choose another policy, ask for `model:` there, or use `stager run --model FILE` in the script",
        )
    if not os.path.exists(os.path.expandvars(os.path.expanduser(model))):
        return f"the model {model} does not exist here; unless it does on the nodes, nothing will be staged"
    return None


def parse_option(name: str, value: str) -> int | None:
    """Gives a budget's size."""
    try:
        if name == "wait":
            parse_wait(value)
        elif name == "check" and value.lower() not in _CHECKS:
            raise ValueError(f"'{value}' is not open, step or never")
        elif name == "broadcast" and value.lower() not in ANSWERS:
            raise ValueError(f"'{value}' is not yes or no")
        return parse_size(value) if name == "budget" else None
    except ValueError as error:
        raise StagerError(f"--stage-{name}: {error}") from None


def as_flags(options: Mapping[str, str], submit_folder: str, job_name: str | None) -> Request:
    """The submitting process is the user's own, so nothing here relies on its checks."""
    parsed = {name: parse_option(name, value) for name, value in options.items()}
    manifest, profile = (
        options.get(name) and absolute(options[name], submit_folder) for name in ("manifest", "profile")
    )
    return Request(
        manifest=manifest or None,
        profiles=(profile,) if profile else (),
        name=None if manifest or profile else job_name or "job",
        work_folder=submit_folder if os.access(submit_folder, os.X_OK) else "/",
        policy=options.get("policy", Request.policy),
        budget=parsed.get("budget"),
        wait=options.get("wait", Request.wait),
        check=options.get("check", Request.check).lower(),
        broadcast=ANSWERS.get(options.get("broadcast", "").lower()),
        keep=True,  # until the epilog
    )


def absolute(path: str, folder: str) -> str:
    return path if "://" in path else os.path.join(folder, os.path.expanduser(path))
