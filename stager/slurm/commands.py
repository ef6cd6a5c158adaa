"""Running Slurm's own commands."""

import os
import re
import subprocess

from stager.util.errors import StagerError


def ask_slurm(*command: str, seconds: float = 10) -> str:
    """The command's output. A failure or a timeout is a StagerError."""
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds)
    except FileNotFoundError:
        raise StagerError(f"{command[0]} is not on the PATH") from None
    except subprocess.TimeoutExpired:
        raise StagerError(f"{command[0]} did not answer in {seconds:g} s") from None
    if result.returncode:
        complaint = os.fsdecode(result.stderr).strip().splitlines() or [f"exit status {result.returncode}"]
        raise StagerError(f"{' '.join(command)}: {complaint[-1]}")
    return os.fsdecode(result.stdout)


def cluster_settings() -> dict[str, str]:
    """slurm.conf as the controller has it."""
    return dict(re.findall(r"^(\w+) +=[ ]?(.*)$", ask_slurm("scontrol", "show", "config"), re.MULTILINE))


def release() -> str:
    """Slurm's release, as in `22.05`. A plugin fits one release, at any patch level."""
    answer = ask_slurm("sbatch", "--version")
    if not (match := re.search(r"\d+\.\d+", answer)):
        raise StagerError(f"sbatch --version names no release: {answer.strip()}")
    return match[0]
