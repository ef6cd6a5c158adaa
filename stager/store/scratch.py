"""Finding node-local scratch, and how much of it stager may use."""

import contextlib
import errno
import fcntl
import os
import re
import stat
import string
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from stager.settings.config import Tier
from stager.store.memory import memory_limit as job_memory_limit
from stager.util.errors import StagerError, describe

# What computing centres call their node-local space, the most specific names first.
CONVENTIONS = (
    "$SLURM_TMPDIR",
    "$LOCAL_SCRATCH_JOB",
    "$LOCAL_SCRATCH",
    "$LOCALSCRATCH",
    "$LOCAL_TMPDIR",
    "$LOCALWORKDIR",
    "/mnt/bb/$USER",
    "/local/scratch",
    "$TMPDIR",
    "/tmp",
    "/dev/shm",
)
_NETWORK_TYPES = {
    *("9p", "afs", "beegfs", "ceph", "cifs", "dvs", "fhgfs", "fuse", "gfs2", "glusterfs", "gpfs", "lustre"),
    *("nfs", "nfs4", "ocfs2", "panfs", "pvfs2", "smb3", "virtiofs", "wekafs"),
}
_RAM_TYPES = {"tmpfs", "ramfs", "devtmpfs", "overlay in RAM"}
_FS_IOC_FIEMAP = 0xC020660B
UNLIMITED = 2**62


class Scratch(NamedTuple):
    path: str
    kind: str  # the file system's type
    byte_limit: int
    inode_limit: int

    @property
    def in_memory(self) -> bool:
        return self.kind in _RAM_TYPES


def file_system_type(path: str) -> str:
    descriptor = os.open(path, os.O_PATH)
    try:
        with open(f"/proc/self/fdinfo/{descriptor}", "rb") as file:
            mount = next(line.split()[1] for line in file if line.startswith(b"mnt_id:"))
    finally:
        os.close(descriptor)
    with open("/proc/self/mountinfo", "rb") as file:
        line = next((line for line in file if line.startswith(mount + b" ")), b" - unknown")
    kind = line.partition(b" - ")[2].split()[0].decode()
    return "overlay in RAM" if kind == "overlay" and _has_no_blocks(path) else kind


def _has_no_blocks(folder: str) -> bool:
    """An overlay's upper layer is often out of sight. But a request for a new file's extents is passed on to it."""
    import tempfile

    try:
        with tempfile.TemporaryFile(dir=folder, prefix=".stager-") as file:
            fcntl.ioctl(file, _FS_IOC_FIEMAP, bytes(8) + b"\1" * 8 + bytes(16))
    except OSError as error:
        return error.errno == errno.EOPNOTSUPP
    return False


def is_in_memory(path: str) -> bool:
    return file_system_type(path) in _RAM_TYPES


def free_space(system: os.statvfs_result) -> tuple[int, int]:
    """Bytes and inodes. A file system without a fixed size, or a fixed number of inodes, reports none."""
    free = system.f_bavail * system.f_frsize if system.f_blocks else UNLIMITED
    return free, system.f_favail if system.f_files else UNLIMITED


def own_place(path: str) -> str:
    """The path, unless another user's job has made a folder on it. This user's is then beside that, as NAME-UID.

    One folder for all would not do: its owner could swap the others' copies, even under the sticky bit.
    """
    folder = path = os.path.abspath(path)
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    status = os.stat(folder)
    is_a_users = status.st_uid != os.geteuid() and (status.st_uid or stat.S_IMODE(status.st_mode) == 0o700)
    is_closed = stat.S_ISDIR(status.st_mode) and not os.access(folder, os.W_OK | os.X_OK)
    if is_a_users and is_closed and not os.path.ismount(folder) and os.access(os.path.dirname(folder), os.W_OK):
        return f"{folder}-{os.geteuid()}{path[len(folder) :]}"
    return path


def make_place(path: str, parents: bool = False) -> str:
    """Makes a private folder at `own_place`, and gives its path."""
    make = os.makedirs if parents else os.mkdir
    with contextlib.suppress(OSError):  # first, since another user may be making it just now
        make(path, 0o700)
    with contextlib.suppress(FileExistsError):
        make(path := own_place(path), 0o700)
    return path


def is_jobs_own(folder: str) -> bool:
    """Whether the job may keep its temporary files there too."""
    job = os.environ.get("SLURM_JOB_ID")
    return folder in known_folders(()) or (job in re.findall(r"\d+", folder))


def expand(template: str, environment: Mapping[str, str]) -> str:
    try:
        return os.path.expanduser(string.Template(template).substitute({k: v for k, v in environment.items() if v}))
    except KeyError as error:
        raise StagerError(f"{template}: ${error.args[0]} is not set") from None
    except ValueError:
        raise StagerError(f"{template}: `$` starts a variable's name", "write `$$` for a dollar sign") from None


def inspect(path: str, budget: int | None = None, inodes: int | None = None) -> Scratch:
    """The capacity of one folder: the budget, or else what leaves the job a tenth of the free space."""
    path = os.path.realpath(path)
    kind, system = file_system_type(path), os.statvfs(path)
    if kind.partition(".")[0] in _NETWORK_TYPES:
        raise StagerError(f"{path} is on a network file system ({kind})")
    if not os.path.isdir(path):
        raise StagerError(f"{path} is not a folder")
    if not os.access(path, os.W_OK | os.X_OK):
        raise StagerError(f"{path} is {'read-only' if system.f_flag & os.ST_RDONLY else 'not writable'}")
    free, free_inodes = free_space(system)
    if not free or not free_inodes:
        raise StagerError(f"{path} {'has no inodes left' if free else 'is full'}")
    return Scratch(
        path,
        kind,
        free * 9 // 10 if budget is None else min(budget, free),
        free_inodes * 9 // 10 if inodes is None else min(inodes, free_inodes),
    )


def survey(environment: Mapping[str, str]) -> Iterator[Scratch | StagerError]:
    """Each conventional place that exists here, or why it will not do."""
    for template in CONVENTIONS:
        try:
            path = expand(template, environment)
        except StagerError:
            continue
        try:
            if template.startswith("$") or os.path.exists(path):
                yield inspect(path)
        except (StagerError, OSError) as error:
            yield StagerError(describe(error))


def _discover(environment: Mapping[str, str]) -> str:
    refusals = []
    for found in survey(environment):
        if isinstance(found, Scratch):
            return found.path
        refusals.append(found.message)
    raise StagerError(f"no node-local scratch was found ({'; '.join(refusals)})", "name a folder with --dest")


def _inspect_named(tier: Tier, environment: Mapping[str, str], budget: int | None) -> Scratch:
    # Only the last folder is made: a missing parent is likely a disk that is not mounted.
    path = make_place(expand(tier.path, environment))
    return inspect(path, budget if tier.budget is None else tier.budget, tier.inodes)


def choose_tiers(
    configured: Sequence[Tier] = (),
    *,
    dest: str | None = None,
    budget: int | None = None,
    memory_limit: int | None = None,
    environment: Mapping[str, str] = os.environ,
) -> list[Scratch]:
    """The folders to fill, in order: `dest`, else the configured tiers that this node has, else a discovered one."""
    if dest or not configured:
        configured = [Tier((dest or _discover(environment)).replace("$", "$$"))]
    tiers: list[Scratch] = []
    refusals = []
    for tier in configured:
        try:
            scratch = _inspect_named(tier, environment, budget)
        except (StagerError, OSError) as error:
            refusals.append(describe(error))
            continue
        limit = scratch.byte_limit
        if budget is not None:
            limit = min(limit, budget - sum(earlier.byte_limit for earlier in tiers))
        if scratch.in_memory:  # its pages count as the job's memory, of which the job keeps half
            memory = min(memory_limit or UNLIMITED, job_memory_limit(environment))
            limit = min(limit, memory // 2 - sum(earlier.byte_limit for earlier in tiers if earlier.in_memory))
        if scratch.path not in (earlier.path for earlier in tiers):
            tiers.append(scratch._replace(byte_limit=max(limit, 0)))
    if not tiers:
        raise StagerError(f"no usable scratch: {'; '.join(refusals)}")
    return tiers


def known_folders(configured: Sequence[Tier], named: Sequence[str] | None = None) -> list[str]:
    """Where copies may have been left: the named folders, or else every configured and conventional one."""
    if named:
        named = [own_place(folder) for folder in named]
        for folder in named:
            os.listdir(folder)  # a misspelt name is an error, not an empty folder
        return [os.path.realpath(folder) for folder in named]
    folders = []
    for template in (*(tier.path for tier in configured), *CONVENTIONS):
        with contextlib.suppress(StagerError):
            folders.append(os.path.realpath(own_place(expand(template, os.environ))))
    return folders
