"""From a job's options, its facts and the site file to what the agent is asked to do."""

import os
import random
from collections.abc import Mapping

from stager.settings.config import Config
from stager.settings.request import ARRAY_JITTER_SECONDS, Request
from stager.slurm.facts import JobFacts
from stager.slurm.options import ANSWERS, absolute, parse_option


def make_request(options: Mapping[str, str], submit_folder: str, facts: JobFacts, config: Config) -> Request:
    """The submitting process is the user's own, so nothing here relies on its checks."""
    parsed = {name: parse_option(name, value) for name, value in options.items()}
    asked = parsed.get("budget", facts.temporary_disk)
    manifest, profile = (
        options.get(name) and absolute(options[name], submit_folder) for name in ("manifest", "profile")
    )
    return Request(
        manifest=manifest or None,
        profiles=(profile,) if profile else (),
        name=None if manifest or profile else facts.name or "job",
        array_task=facts.array_task,
        work_folder=submit_folder if os.access(submit_folder, os.X_OK) else "/",
        policy=options.get("policy", Request.policy),
        budget=min((size for size in (asked, config.budget) if size is not None), default=None),
        wait=options.get("wait", Request.wait),
        check=options.get("check", Request.check).lower(),
        nodes=facts.nodes,
        start_delay=random.uniform(0, ARRAY_JITTER_SECONDS) if facts.in_array else 0,
        broadcast=facts.nodes > 1 and ANSWERS.get(options.get("broadcast", "").lower(), config.broadcast),
        keep=True,  # until the epilog
    ).completed(config)
