"""The checks of `stager doctor` on Slurm: whether the plugin is installed, and whether it can work."""

import glob
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from typing import NamedTuple

from stager import __version__
from stager.cli.doctor.machine import Finding, Verdict
from stager.slurm.commands import ask_slurm, cluster_settings, release
from stager.slurm.trust import closed_to_users, open_to_users
from stager.util.errors import StagerError, describe

_OPTION_PREFIX = "SLURM_SPANK__SLURM_SPANK_OPTION_stager_"
_SLOW_CONTROLLER_SECONDS = 2


class PluginLine(NamedTuple):
    """stager's line in plugstack.conf, or in a file that it includes."""

    file: str
    kind: str  # optional or required
    library: str
    arguments: dict[str, str]


def find_plugin_line(path: str, depth: int = 0) -> PluginLine | None:
    try:
        with open(path, errors="surrogateescape") as file:
            lines = [line.partition("#")[0].split() for line in file]
    except OSError:
        return None
    for kind, target, *arguments in (words for words in lines if len(words) > 1):
        if kind.lower() == "include" and depth < 8:
            for included in sorted(glob.glob(os.path.join(os.path.dirname(path), target))):
                if line := find_plugin_line(included, depth + 1):
                    return line
        elif "stager" in os.path.basename(target):
            return PluginLine(path, kind.lower(), target, dict(word.partition("=")[::2] for word in arguments))
    return None


def check_slurm() -> tuple[list[Finding], str | None]:
    """The findings, and the site file that the plugin uses."""
    if not shutil.which("sbatch"):
        return [Finding(Verdict.NOTE, "Slurm", "not on the PATH; `stager run` works without it")], None
    try:
        findings = [Finding(Verdict.OK, "Slurm", f"release {(version := release())}")]
        started = time.monotonic()
        settings = cluster_settings()
        seconds = time.monotonic() - started
        usage = ask_slurm("sbatch", "--help")
    except StagerError as error:
        return [Finding(Verdict.NOTE, "Slurm", f"not checked: {error}")], None
    loaded = "--stage-policy" in usage
    folder = os.path.dirname(settings.get("SLURM_CONF", ""))
    plugstack = settings.get("PlugStackConfig", "(null)").replace("(null)", "plugstack.conf")
    line = find_plugin_line(os.path.join(folder, plugstack))
    if line is None and not loaded:
        return [*findings, Finding(Verdict.NOTE, "plugin", "not installed; use `srun stager run -- COMMAND`")], None
    if line:
        findings += _check_line(line, loaded)
    if seconds > _SLOW_CONTROLLER_SECONDS:
        effect = "until it does, a node waits for its first step, and the budget does not default to --tmp"
        findings.append(Finding(Verdict.NOTE, "Slurm", f"the controller took {seconds:.0f} s to answer; {effect}"))
    if "--container-image" in usage:
        advice = "a step in a container is staged only if it mounts $STAGER_JOB and the library in $LD_PRELOAD"
        findings.append(Finding(Verdict.NOTE, "pyxis", advice))
    findings += check_settings(settings, version)
    return findings, line.arguments.get("config") if line else None


def _check_line(line: PluginLine, loaded: bool) -> Iterator[Finding]:
    if loaded:
        yield Finding(Verdict.OK, "plugin", f"{line.library}, named in {line.file}")
    else:
        cause = f"{line.file} names {line.library}, but Slurm does not load it"
        yield Finding(Verdict.FAILED, "plugin", f"{cause}; after an upgrade, run `stager slurm install` again")
    if line.kind != "optional":
        yield Finding(Verdict.WARNING, "plugin", "mark it `optional`, or an upgrade of Slurm can break every job")
    python = line.arguments.get("python", "")
    try:
        for path in (line.library, line.arguments.get("config", ""), python):
            if problem := closed_to_users(path):
                yield Finding(Verdict.FAILED, "plugin", problem)
            elif problem := open_to_users(path):
                yield Finding(Verdict.WARNING, "plugin", problem)
        answer = subprocess.run([python, "-I", "-m", "stager", "--version"], capture_output=True, env={}, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        yield Finding(Verdict.FAILED, "plugin", describe(error))
        return
    version = os.fsdecode(answer.stdout).strip()
    if answer.returncode:
        yield Finding(Verdict.FAILED, "plugin", f"{python} cannot run stager; install it there again")
    elif version != f"stager {__version__}":
        yield Finding(Verdict.NOTE, "plugin", f"it runs {version}, and this is {__version__}")


def check_settings(settings: dict[str, str], version: str) -> Iterator[Finding]:
    flags = settings.get("PrologFlags", "").lower()
    if "contain" in flags:
        yield Finding(Verdict.OK, "slurm.conf", "jobs have an extern step")
    else:
        yield Finding(Verdict.FAILED, "slurm.conf", "jobs have no extern step; set PrologFlags=Contain")
    if "runinjob" in flags:
        effect = "a node starts to copy at its first step, and not with the job; remove it for an earlier start"
        yield Finding(Verdict.NOTE, "slurm.conf", f"with PrologFlags=RunInJob {effect}")
    effect = "the agent starts only with a node's first step, and outside the job's limits"
    if "cgroup" not in settings.get("ProctrackType", ""):
        yield Finding(Verdict.WARNING, "slurm.conf", f"{effect}; set ProctrackType=proctrack/cgroup")
    elif settings.get("CgroupMountpoint", "(null)").rstrip("/") not in ("(null)", "/sys/fs/cgroup"):
        yield Finding(Verdict.WARNING, "cgroup.conf", f"{effect}; set CgroupMountpoint=/sys/fs/cgroup")
    if settings.get("ConstrainRAMSpace") == "no":
        effect = "nothing holds the agent, or copies in a RAM disk, to the job's memory"
        yield Finding(Verdict.NOTE, "cgroup.conf", f"without ConstrainRAMSpace=yes {effect}")
    yield from _check_private_folders(settings, version)


def _check_private_folders(settings: dict[str, str], version: str) -> Iterator[Finding]:
    kind = settings.get("NamespaceType") or settings.get("JobContainerType", "")  # renamed in 25.11
    if not kind.endswith(("tmpfs", "linux")):
        return
    if "contain_spank" in settings.get("SlurmdParameters", "").lower():
        yield Finding(Verdict.OK, "slurm.conf", f"the agent shares the job's own folders under {kind}")
        return
    advice = "keep scratch outside them" + ", or set SlurmdParameters=contain_spank" * (version >= "24.05")
    yield Finding(Verdict.WARNING, "slurm.conf", f"under {kind} each job has its own /tmp and /dev/shm; {advice}")


def check_this_job() -> Iterator[Finding]:
    """Notices a job that asked for staging and is not getting it."""
    if "SLURM_JOB_ID" not in os.environ:
        return
    folder = os.environ.get("STAGER_JOB", "")
    asked = "STAGER_WARNED" in os.environ or any(name.startswith(_OPTION_PREFIX) for name in os.environ)
    if os.path.isdir(folder) and "stager" in os.environ.get("LD_PRELOAD", ""):
        yield Finding(Verdict.OK, "this job", f"staged in {folder}")
    elif os.path.isdir(folder):
        yield Finding(Verdict.FAILED, "this job", "staging was asked for, but is not active: LD_PRELOAD was replaced")
    elif asked:
        where = f"`stager status {os.environ['SLURM_JOB_ID']}` and the job's output say why"
        yield Finding(Verdict.FAILED, "this job", f"staging was asked for, but is not active; {where}")
