"""The checks of `stager doctor` that need no Slurm: libraries, settings, Darshan, scratch and a self-test."""

import ctypes
import enum
import getpass
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from stager import __version__
from stager.installation import PRELOAD_LIBRARY, bundled
from stager.profiles.darshan.logs import find_library
from stager.settings.config import CONFIG_VARIABLE, Config, load_config
from stager.store import scratch
from stager.store.manifest import Entry, write_manifest
from stager.util.errors import StagerError, describe
from stager.util.units import format_size


class Verdict(enum.Enum):
    OK = "ok"
    NOTE = "note"
    WARNING = "warning"
    FAILED = "FAILED"


class Finding(NamedTuple):
    verdict: Verdict
    subject: str
    text: str


def check_machine(site_file: str | None, dest: str | None) -> Iterator[Finding]:
    """`site_file` is the plugin's, if there is one."""
    yield _check_libraries()
    try:
        config = load_config(site_file)
        yield Finding(Verdict.OK, "settings", config.path or "no file, so the defaults hold")
    except StagerError as error:
        config = Config()
        yield Finding(Verdict.FAILED, "settings", describe(error))
    if not config.enabled:
        yield Finding(Verdict.WARNING, "settings", "staging is switched off")
    if config.partitions:
        yield Finding(Verdict.NOTE, "settings", f"only these partitions take part: {', '.join(config.partitions)}")
    yield from _check_darshan(config)
    usable = None
    for place in _places(config, dest):
        if isinstance(place, StagerError):
            yield Finding(Verdict.NOTE, "scratch", f"refused: {place}")
            continue
        use = "in memory" if place.in_memory else place.kind
        yield Finding(Verdict.OK, "scratch", f"{place.path} ({use}) has a capacity of {format_size(place.byte_limit)}")
        usable = usable or place
    if usable:
        yield _check_redirection(usable.path)
    else:
        advice = "on a login node, try `srun stager doctor`; or name a folder with --dest"
        yield Finding(Verdict.FAILED, "scratch", f"none is usable here; {advice}")


def _check_libraries() -> Finding:
    try:
        ctypes.CDLL(bundled("libstager.so"))
        folder = os.path.dirname(bundled(PRELOAD_LIBRARY))
    except (StagerError, OSError) as error:
        return Finding(Verdict.FAILED, "libraries", describe(error))
    return Finding(Verdict.OK, "libraries", f"stager {__version__}, in {folder}")


def _environment() -> dict[str, str]:
    return {"UID": str(os.getuid()), "USER": getpass.getuser(), **os.environ}


def _check_darshan(config: Config) -> Iterator[Finding]:
    try:
        ctypes.CDLL(find_library() or "libdarshan-util.so")
        yield Finding(Verdict.OK, "Darshan", "logs can be read")
    except OSError:
        cause = "logs cannot be read without PyDarshan, which has wheels only up to Python 3.12 on x86-64"
        yield Finding(Verdict.FAILED if config.darshan_logs else Verdict.WARNING, "Darshan", cause)
    if config.darshan_logs:
        try:
            folder = scratch.expand(config.darshan_logs, _environment())
            os.stat(f"{folder}/.")
            yield Finding(Verdict.OK, "Darshan", f"a job's earlier runs are looked up in {folder}")
        except (StagerError, OSError) as error:
            yield Finding(Verdict.FAILED, "Darshan", describe(error))


def _places(config: Config, dest: str | None) -> Iterator[scratch.Scratch | StagerError]:
    if not dest and not config.scratch:
        yield from scratch.survey(os.environ)
        return
    for template, budget in [(dest.replace("$", "$$"), None)] if dest else [(t.path, t.budget) for t in config.scratch]:
        try:
            path = scratch.own_place(scratch.expand(template, {"SLURM_JOB_ID": "0", **_environment()}))
            # A job would create a missing scratch folder. The check creates nothing, and inspects its parent.
            yield scratch.inspect(path if os.path.lexists(path) else os.path.dirname(path), budget or config.budget)
        except (StagerError, OSError) as error:
            yield StagerError(describe(error))


def _check_redirection(folder: str) -> Finding:
    """Stages one file and has `cat` read it."""
    content = os.urandom(64).hex().encode()
    try:
        with tempfile.TemporaryDirectory(prefix="stager-doctor-", dir=folder) as name:
            sample, manifest, stats, settings = (Path(name, file) for file in ("sample", "plan", "stats", "settings"))
            sample.write_bytes(content)
            settings.touch()
            write_manifest(manifest, [Entry(os.fsencode(sample), len(content))])
            options = [f"--manifest={manifest}", f"--dest={name}", f"--stats={stats}", "--wait=all"]
            environment = {key: value for key, value in os.environ.items() if not key.startswith(("SLURM_", "STAGER_"))}
            result = subprocess.run(
                [sys.executable, "-m", "stager", "run", *options, "--", "cat", str(sample)],
                env=environment | {CONFIG_VARIABLE: str(settings)},
                capture_output=True,
                timeout=60,
            )
            if result.stdout == content and json.loads(stats.read_bytes())["hits"] == 1:
                return Finding(Verdict.OK, "self-test", f"a file was staged in {folder}, and `cat` read the copy")
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return Finding(Verdict.FAILED, "self-test", describe(error))
    said = os.fsdecode(result.stderr).strip().rpartition("\n")[2]
    return Finding(Verdict.FAILED, "self-test", f"`cat` did not read the copy of a staged file: {said}")
