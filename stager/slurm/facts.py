"""What Slurm knows of a job: through pyslurm where it is installed, else from scontrol, else from the environment."""

import contextlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from stager.slurm.commands import ask_slurm
from stager.util.errors import StagerError

MIB = 2**20
_TIMEOUT_SECONDS = 2  # a job is waiting to start


@dataclass(frozen=True)
class JobFacts:
    """Sizes are bytes on each node. None stands for "no limit" or "not known"."""

    name: str | None
    nodes: int
    memory: int | None = None
    temporary_disk: int | None = None
    in_array: bool = False
    array_task: int | None = None


def job_facts(variables: Mapping[str, str]) -> JobFacts:
    job_id = int(variables["SLURM_JOB_ID"])
    with contextlib.suppress(Exception):  # not installed, built for another release, or refused
        return from_pyslurm(job_id)
    try:
        return from_scontrol(job_id)
    except StagerError:
        return from_environment(variables)


def from_pyslurm(job_id: int) -> JobFacts:
    # Without a slurm.conf, importing pyslurm searches DNS for a controller and then ends the process.
    if not os.access(os.environ.get("SLURM_CONF", ""), os.R_OK):
        raise StagerError("SLURM_CONF names no readable file")
    import pyslurm

    job = pyslurm.Job.load(job_id)
    nodes = job.num_nodes or 1
    return JobFacts(
        name=job.name,
        nodes=nodes,
        memory=(job.memory_per_node or (job.memory_per_cpu or 0) * job.cpus // nodes) * MIB or None,
        temporary_disk=(job.temporary_disk_per_node or 0) * MIB or None,
        in_array=bool(job.array_id),
        array_task=job.array_task_id if job.array_id else None,
    )


def from_scontrol(job_id: int) -> JobFacts:
    # The last task of an array has the array's own id, for which scontrol lists every task.
    listing = ask_slurm("scontrol", "show", "job", str(job_id), seconds=_TIMEOUT_SECONDS)
    record = next((text for text in re.split(r"\n(?=JobId=)", listing) if text.startswith(f"JobId={job_id} ")), "")

    heading, _, details = record.partition("\n")
    ids, _, name = heading.partition(" JobName=")  # split off, since a job's name may look like any field

    def field(pattern: str, text: str = details) -> str:
        match = re.search(pattern, text, re.MULTILINE)
        return match[1] if match else ""

    if not (nodes := int(field(r"^ +NumNodes=(\d+)") or 0)):
        raise StagerError(f"scontrol does not describe job {job_id}")
    per_cpu = _mebibytes(field(r" MinMemoryCPU=(\S+)")) * int(field(r" NumCPUs=(\d+)") or 0) // nodes
    return JobFacts(
        name=name or None,
        nodes=nodes,
        memory=(_mebibytes(field(r" MinMemoryNode=(\S+)")) or per_cpu) * MIB or None,
        temporary_disk=_mebibytes(field(r" MinTmpDiskNode=(\S+)")) * MIB or None,
        in_array=" ArrayJobId=" in ids,
        array_task=_number(field(r" ArrayTaskId=(\S+)", ids)),
    )


def from_environment(variables: Mapping[str, str]) -> JobFacts:
    per_cpu = int(variables.get("SLURM_MEM_PER_CPU", 0)) * int(variables.get("SLURM_CPUS_ON_NODE", 1))
    return JobFacts(
        name=variables.get("SLURM_JOB_NAME"),
        nodes=int(variables.get("SLURM_JOB_NUM_NODES", 1)),
        memory=(int(variables.get("SLURM_MEM_PER_NODE", 0)) or per_cpu) * MIB or None,
        in_array="SLURM_ARRAY_JOB_ID" in variables,
        array_task=_number(variables.get("SLURM_ARRAY_TASK_ID", "")),
    )


def batch_script(job_id: str) -> str:
    """The job's batch script. Empty for a job that srun or salloc started."""
    try:
        return ask_slurm("scontrol", "write", "batch_script", job_id, "-")
    except StagerError:
        return ""


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


def _mebibytes(text: str) -> int:
    match = re.fullmatch(r"(\d{1,19}(?:\.\d*)?)([MGTP]?)", text)
    return round(float(match[1]) * (1 << 10 * "MGTP".index(match[2] or "M"))) if match else 0
