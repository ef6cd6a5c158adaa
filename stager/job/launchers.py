"""What started this process, so that all of a job's processes on a node find the same store."""

import os
import zlib

from stager.settings.request import Allocation, Request

# Open MPI, other MPIs, Cray's PALS, and torchrun and its kin each set one of these for the processes that they start.
_RANK_VARIABLES = {b"OMPI_COMM_WORLD_RANK", b"PMIX_RANK", b"PMI_RANK", b"PALS_RANKID", b"LOCAL_RANK"}
_RESERVED_STEPS = 2**32 - 16  # from here on, a step's number stands for the batch script or salloc's shell


def slurm_number(name: str) -> int:
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _in_srun() -> bool:
    return "SLURM_STEP_ID" in os.environ and slurm_number("STEP_ID") < _RESERVED_STEPS


def is_rank() -> bool:
    """Whether this is one of several processes that a launcher started."""
    return _in_srun() or not _RANK_VARIABLES.isdisjoint(os.environb)


def _launcher() -> str:
    """The id and start time of the nearest ancestor that is no rank itself."""
    process = os.getppid()
    while True:
        with open(f"/proc/{process}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        try:
            with open(f"/proc/{process}/environ", "rb") as file:
                names = {entry.partition(b"=")[0] for entry in file.read().split(b"\0")}
        except PermissionError:
            names = set()
        if names.isdisjoint(_RANK_VARIABLES) or not int(fields[1]):
            return f"{process}.{int(fields[19])}"
        process = int(fields[1])


def store_key(flags: Request) -> str:
    """Ranks of one launch that ask for the same get the same key."""
    if not is_rank():
        return os.urandom(6).hex()
    step = ".".join(str(slurm_number(name)) for name in ("JOB_ID", "RESTART_COUNT", "STEP_ID"))
    return f"{step if _in_srun() else _launcher()}-{zlib.crc32(flags.as_json().encode()):08x}"


def slurm_attempt() -> str | None:
    """Names this run of a Slurm job, if a launcher has started stager on each of its nodes."""
    return f"{slurm_number('JOB_ID')}.{slurm_number('RESTART_COUNT')}" if is_rank() and slurm_number("JOB_ID") else None


def allocation(whole_job: bool = False) -> Allocation:
    """With `whole_job`, all nodes count to which the command may pass its variables, and not only those that stage."""
    is_launched = is_rank() or whole_job
    sizes = (("WORLD_SIZE", "LOCAL_WORLD_SIZE"), ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"))
    spans_nodes = any(
        os.environ.get(here, os.environ.get(everywhere)) != os.environ.get(everywhere) for everywhere, here in sizes
    )
    return Allocation(
        nodes=max(slurm_number("STEP_NUM_NODES" if _in_srun() else "JOB_NUM_NODES"), 1 + spans_nodes)
        if is_launched
        else 1,
        array_task=slurm_number("ARRAY_TASK_ID") if "SLURM_ARRAY_TASK_ID" in os.environ else None,
        in_array=slurm_number("ARRAY_TASK_COUNT") > 1,
    )
