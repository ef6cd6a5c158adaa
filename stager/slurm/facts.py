"""What Slurm knows of a job: from the controller, through pyslurm or scontrol, or else from a task's variables.

A prolog's variables will not do: they have no job name, array or memory.
"""

import contextlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from stager.slurm.commands import ask_slurm
from stager.util.errors import StagerError

MIB = 2**20
_TIMEOUT_SECONDS = 60  # no step waits for this


@dataclass(frozen=True)
class JobFacts:
    """Sizes are bytes on each node. None stands for "no limit" or "not known"."""

    name: str | None
    nodes: int
    memory: int | None = None
    temporary_disk: int | None = None
    in_array: bool = False
    array_task: int | None = None
    has_script: bool = False


def from_controller(job_id: int) -> JobFacts:
    with contextlib.suppress(Exception):  # not installed, built for another release, or refused
        return from_pyslurm(job_id)
    return parse_scontrol(job_id, ask_slurm("scontrol", "show", "job", str(job_id), seconds=_TIMEOUT_SECONDS))


def from_pyslurm(job_id: int) -> JobFacts:
    # Without a slurm.conf, importing pyslurm searches DNS for a controller and then ends the process.
    if not os.access(os.environ.get("SLURM_CONF", ""), os.R_OK):
        raise StagerError("SLURM_CONF names no readable file")
    import pyslurm

    job = pyslurm.Job.load(job_id)
    if job.memory_per_gpu:
        raise StagerError("only scontrol tells how much memory that comes to")
    nodes = job.num_nodes or 1
    return JobFacts(
        name=job.name,
        nodes=nodes,
        memory=(job.memory_per_node or (job.memory_per_cpu or 0) * job.cpus // nodes) * MIB or None,
        temporary_disk=(job.temporary_disk_per_node or 0) * MIB or None,
        in_array=bool(job.array_id),
        array_task=job.array_task_id if job.array_id else None,
        has_script=bool(job.is_batch_job),
    )


def parse_scontrol(job_id: int, listing: str) -> JobFacts:
    # For the id of an array or a heterogeneous job, which one of its parts has too, scontrol lists every part.
    record = next((text for text in re.split(r"\n(?=JobId=)", listing) if text.startswith(f"JobId={job_id} ")), "")

    heading, _, details = record.partition("\n")
    ids, _, name = heading.partition(" JobName=")  # split off, since a job's name may look like any field

    def field(pattern: str, text: str = details) -> str:
        match = re.search(pattern, text, re.MULTILINE)
        return match[1] if match else ""

    if not (nodes := int(field(r"^ +NumNodes=(\d+)") or 0)):
        raise StagerError(f"scontrol does not describe job {job_id}")
    per_cpu = _mebibytes(field(r" MinMemoryCPU=(\S+)")) * int(field(r" NumCPUs=(\d+)") or 0) // nodes
    memory = _mebibytes(field(r" MinMemoryNode=(\S+)")) or per_cpu
    if field(r"^ +MemPerTres=(\S+)"):  # --mem-per-gpu: MinMemoryNode, or from 24.11 MinMemoryTRES, is not per node
        memory = _mebibytes(field(r"^ +(?:Alloc)?TRES=\S*\bmem=([^,\s]+)")) // nodes
    return JobFacts(
        name=name or None,
        nodes=nodes,
        memory=memory * MIB or None,
        temporary_disk=_mebibytes(field(r" MinTmpDiskNode=(\S+)")) * MIB or None,
        in_array=" ArrayJobId=" in ids,
        array_task=_number(field(r" ArrayTaskId=(\S+)", ids)),
        has_script=field(r" BatchFlag=(\d+)") not in ("", "0"),
    )


def from_task(variables: Mapping[str, str]) -> JobFacts:
    """All but --tmp."""

    def number(name: str) -> int:
        return _number(variables.get(f"SLURM_{name}", "")) or 0

    shares = number("MEM_PER_GPU") * number("GPUS_ON_NODE") or number("MEM_PER_CPU") * number("CPUS_ON_NODE")
    return JobFacts(
        name=variables.get("SLURM_JOB_NAME"),
        nodes=number("JOB_NUM_NODES") or 1,
        memory=(number("MEM_PER_NODE") or shares) * MIB or None,
        in_array="SLURM_ARRAY_JOB_ID" in variables,
        array_task=_number(variables.get("SLURM_ARRAY_TASK_ID", "")),
        has_script=variables.get("ENVIRONMENT") == "BATCH",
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
