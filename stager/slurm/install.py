"""Building the plugin against the Slurm that is installed here."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from stager.installation import bundled
from stager.settings.config import load_config
from stager.slurm.trust import closed_to_users, open_to_users
from stager.util.errors import StagerError, say

PLUGIN = "lib/stager_spank.so"
SITE_FILE = "etc/stager/site.yaml"
_SCRATCH_LINE = re.compile(r"^(scratch:\n  - path: ).*$", re.MULTILINE)


def install(prefix: str, scratch: str | None) -> str:
    """Build the plugin, write a site file, and return the line for plugstack.conf."""
    root = Path(prefix).expanduser().absolute()
    commands = os.path.dirname(shutil.which("sbatch") or "/usr/bin/sbatch")
    plugin, site_file = root / PLUGIN, root / SITE_FILE
    for path in map(str, (root, sys.executable, commands)):
        if re.search(r"[\s#]", path):
            raise StagerError(f"{path}: plugstack.conf cannot hold a path with a blank or #", "choose another folder")
    before = os.umask(0o022)  # every user's sbatch loads these files
    try:
        _build(plugin, Path(commands).parent / "include")
        _write_site_file(site_file, scratch)
    finally:
        os.umask(before)
    for path in (str(plugin), str(site_file), sys.executable, __file__):
        if problem := closed_to_users(path):
            say(f"warning: {problem}, so their jobs will not be staged")
            break
    if os.geteuid() == 0 and (problem := open_to_users(str(plugin))):
        say(f"warning: {problem}, and root loads the plugin from there")
    return f"optional {plugin} python={sys.executable} config={site_file} commands={commands}"


def _build(plugin: Path, headers: Path) -> None:
    source = Path(bundled("slurm_spank"))
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(compiler[0]):
        raise StagerError(f"the C compiler {compiler[0]} is not on the PATH", "install gcc, or name another in CC")
    plugin.parent.mkdir(parents=True, exist_ok=True)
    # Running steps have the old file mapped, so it is replaced and never written over.
    with tempfile.TemporaryDirectory(dir=plugin.parent) as folder:
        built = Path(folder, plugin.name)
        flags = ["-shared", "-fPIC", "-O2", "-std=gnu11", "-D_GNU_SOURCE", "-fstack-protector-strong"]
        flags += [*shlex.split(os.environ.get("CFLAGS", "")), f"-I{headers}"]
        flags += [f"-Wl,--version-script={source / 'exports.map'}", "-o", str(built)]
        command = [*compiler, *flags, *sorted(map(str, source.glob("*.c"))), "-ldl"]
        result = subprocess.run(command, capture_output=True, errors="replace")
        if result.returncode:
            cause = next((line for line in result.stderr.splitlines() if "error" in line), result.stderr.strip())
            raise StagerError(
                f"the plugin did not build: {cause}",
                "install Slurm's headers (libslurm-dev or slurm-devel), or name their folder with CFLAGS=-I...",
            )
        built.replace(plugin)


def _write_site_file(path: Path, scratch: str | None) -> None:
    if scratch is not None:
        scratch = os.path.abspath(os.path.expanduser(scratch))
    if path.exists():
        if scratch is not None and scratch not in [tier.path for tier in load_config(str(path)).scratch]:
            raise StagerError(
                f"{path} exists and names other scratch folders",
                "the plugin was rebuilt; edit `scratch` there, or remove the file to start afresh",
            )
        say(f"kept {path}")
        return
    text = Path(bundled("configs"), "site.yaml").read_text(encoding="utf-8")
    if scratch is not None:
        text = _SCRATCH_LINE.sub(lambda line: line[1] + json.dumps(scratch, ensure_ascii=False), text)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    say(f"wrote {path}")
