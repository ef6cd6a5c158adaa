"""`run`, `stage` and the plugin make the same settings of the same site file, user file and options."""

import argparse
import dataclasses

import pytest

from stager.cli import run as run_command
from stager.cli import stage as stage_command
from stager.job.session import Job
from stager.settings import config
from stager.slurm import facts, node
from stager.slurm.job_record import JobRecord
from stager.util.errors import StagerError

# These say how a front end lives, and not what is staged or how.
OWN = {"keep", "wait", "status_file", "work_folder", "scratch"}

# The site file, the user's file, --budget, and what must come of them.
TABLE = [
    ("", "", None, {"budget": None, "check": "open", "opens_per_second": 20_000}),
    ("budget: 1MB", "", None, {"budget": 10**6}),
    ("budget: 1MB", "", "1GB", {"budget": 10**6}),
    ("budget: 1GB", "budget: 2GB", "5MB", {"budget": 5 * 10**6}),
    ("budget: 1GB", "budget: 2MB", None, {"budget": 2 * 10**6}),
    ("opens_per_second: 50", "opens_per_second: 900\nbytes_per_second: 1MB", None, {"opens_per_second": 50}),
    ("cache: /site\ncache_days: 3", "cache: /mine\ncache_days: 30", None, {"cache": "/mine", "cache_days": 3}),
    ("cache: /site\nmodel: /model", "cache: none", None, {"cache": None, "model": "/model"}),
    ("immutable: /a\ncoherent_mounts: /m", "immutable: /b", None, {"immutable": ("/a", "/b")}),
    ("enabled: false", "enabled: true", None, None),
    ("", "enabled: false", None, None),
]


class Attached(BaseException):
    pass


def command(module, *words):
    parser = argparse.ArgumentParser()
    module.add_arguments(parser)
    module.main(parser.parse_args([str(word) for word in words]))


@pytest.mark.parametrize(("site", "user", "budget", "expected"), TABLE)
def test_every_front_end_gets_the_same(home, tmp_path, manifest, monkeypatch, site, user, budget, expected):
    def attach(request, key, may_use_memory=True):
        raise Attached({name: value for name, value in dataclasses.asdict(request).items() if name not in OWN})

    def give_up(message):
        raise Attached(None if "switched off" in message else message)

    (site_file := tmp_path / "site.yaml").write_text(site)
    (home / ".config/stager").mkdir(parents=True)
    (home / ".config/stager/config.yaml").write_text(user)
    monkeypatch.setattr(config, "SITE_FILE", str(site_file))
    monkeypatch.setattr(Job, "attach", attach)
    monkeypatch.setattr("stager.job.run.say", give_up)
    monkeypatch.setattr(facts, "from_controller", lambda _: facts.from_task({}))
    plan, options = manifest([]), ["--budget", budget] if budget else []
    record = JobRecord({"manifest": str(plan)} | ({"budget": budget} if budget else {}), {"SLURM_JOB_ID": "1"}, {})

    settings = []
    for front_end in (
        lambda: command(run_command, "--manifest", plan, *options, "--", "true"),
        lambda: command(stage_command, plan, "--dest", tmp_path, *options),
        lambda: node.open_job(record, str(site_file)),
    ):
        with pytest.raises((Attached, StagerError)) as stopped:
            front_end()
        settings.append(stopped.value.args[0] if stopped.type is Attached else None)
    assert settings[0] == settings[1] == settings[2]
    assert (settings[0] and {name: settings[0][name] for name in expected}) == expected
