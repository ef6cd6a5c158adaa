"""One node reads a pack's shards, and `sbcast` brings them to all.

Every node's copier waits for a shard until it has arrived, and is otherwise told to read it from the source.
"""

import contextlib
import itertools
import math
import os
import shutil
import threading
import time
from collections.abc import Callable, Sequence

from stager.job.session import Job
from stager.slurm.commands import ask_slurm
from stager.slurm.job_record import JobRecord
from stager.transfer.engine import Engine
from stager.transfer.pack_backend import PackBackend
from stager.util.errors import StagerError, describe
from stager.util.mounts import exists_now
from stager.util.units import format_size

MAX_CALLS = 16
WATCHDOG_SECONDS = 12  # with neither data nor a heartbeat from the sender, after which each node reads the pack itself
_GATHERING_SECONDS = 20
_SLOWEST_BYTES_PER_SECOND = 10**6
_READ_SIZE = 8 * 2**20


def group_shards(shard_count: int) -> list[range]:
    """Groups of consecutive shards. Each group is sent with one call of sbcast."""
    together = max(math.ceil(shard_count / MAX_CALLS), 1)
    return [range(start, min(start + together, shard_count)) for start in range(0, shard_count, together)]


class Broadcast:
    def __init__(self, job: Job, record: JobRecord, backend: PackBackend) -> None:
        self._job, self._record, self._backend = job, record, backend
        self._sizes = backend.pack.contents.shard_sizes
        self._parts = group_shards(len(self._sizes))
        self._inbox = f"{job.folder}/broadcast"  # the same on every node, as it is named after the job
        self._shared = f"{record.directory.folder}/broadcast"
        self._threads: list[threading.Thread] = []
        self._heartbeats = 0

    def start(self) -> Callable[[Engine], None] | None:
        if os.path.lexists(self._inbox):  # left by an agent that was killed, and no one will send it all again
            shutil.rmtree(self._inbox, ignore_errors=True)
            return None
        os.makedirs(self._shared, exist_ok=True)
        if self._has_failed() or os.path.lexists(f"{self._shared}/{self._record.node}.inbox"):
            return None
        tier = self._job.index.tiers[0]
        needed = 2 * sum(self._sizes) + max(map(self._size_of, self._parts), default=0)
        if needed > tier.byte_limit - tier.bytes:
            self._fail(f"a node lacks the {format_size(needed)} that it takes")
            return None
        os.mkdir(self._inbox, 0o700)
        os.symlink(self._inbox, f"{self._shared}/{self._record.node}.inbox")
        for shard in range(len(self._sizes)):
            self._backend.hold_back(shard)
        sends = self._record.directory.claim_planning(self._record.node)
        self._threads = [
            threading.Thread(target=work, daemon=True) for work in (self._receive, self._send)[: 1 + sends]
        ]
        for thread in self._threads:
            thread.start()
        return self._tick

    def _size_of(self, part: Sequence[int]) -> int:
        return sum(self._sizes[shard] for shard in part)

    def _has_failed(self) -> bool:
        return exists_now(f"{self._shared}/failed")

    def _fail(self, cause: str) -> None:
        """Ends the broadcast for all. Only the first node to do so says why."""
        with contextlib.suppress(OSError):
            os.symlink(self._record.node, f"{self._shared}/failed")
            self._job.post(f"warning: the broadcast failed ({cause}), so each node reads the pack itself")

    def _tick(self, engine: Engine) -> None:
        """Count heartbeats as progress, so that the wait is not taken for a stall. Delete the shards once unpacked."""
        engine.meter.bytes_read += self._heartbeats
        self._heartbeats = 0
        if self._threads and self._job.index.agent.settled_generation and not any(t.is_alive() for t in self._threads):
            self._threads = []
            for shard in range(len(self._sizes)):
                self._backend.read_from_source(shard)
            self._backend.rest()
            shutil.rmtree(self._inbox, ignore_errors=True)

    def _receive(self) -> None:
        for number, part in enumerate(self._parts):
            path = f"{self._inbox}/{number}"
            if not self._await(path, self._size_of(part)):
                for shard in range(part.start, len(self._sizes)):
                    self._backend.read_from_source(shard)
                return
            for shard, start in zip(part, itertools.accumulate(self._sizes[part.start :], initial=0), strict=False):
                self._backend.read_locally(shard, path, start)

    def _await(self, path: str, size: int) -> bool:
        """Wait until the file has this size; False if the broadcast fails. The copier verifies the contents later."""
        seen, seen_at = None, time.monotonic()
        for tick in itertools.count(1):
            if (arrived := _size(path)) == size:
                break
            if tick % 50 == 0:  # shared storage is polled only once a second
                if self._has_failed():
                    return False
                if seen != (seen := (arrived, _size(f"{self._shared}/sender"))):
                    seen_at = time.monotonic()
                elif time.monotonic() - seen_at > WATCHDOG_SECONDS:
                    self._fail(f"nothing arrived for {WATCHDOG_SECONDS} s")
                    return False
                self._heartbeats += 1
            time.sleep(0.02)
        return True

    def _send(self) -> None:
        outgoing = f"{self._inbox}/outgoing"
        try:
            heartbeat = _Heartbeat(f"{self._shared}/sender")
            self._gather(heartbeat)
            for number, part in enumerate(self._parts):
                if self._has_failed():
                    return
                self._join(part, outgoing, heartbeat)
                seconds = WATCHDOG_SECONDS + 3 + self._size_of(part) / _SLOWEST_BYTES_PER_SECOND
                command = "sbcast", "--force", f"--jobid={self._record.sbcast_id}", outgoing, f"{self._inbox}/{number}"
                ask_slurm(*command, seconds=seconds)
        except (StagerError, OSError) as error:
            self._fail(describe(error))
        finally:
            with contextlib.suppress(OSError):
                os.unlink(outgoing)

    def _gather(self, heartbeat: Callable[[], None]) -> None:
        """Wait until every node has made its inbox, since sbcast writes to the same path on all of them."""
        deadline = time.monotonic() + _GATHERING_SECONDS
        while (
            len(links := [link for link in os.scandir(self._shared) if link.name.endswith(".inbox")])
            < self._record.nodes
        ):
            if self._has_failed() or time.monotonic() > deadline:
                raise StagerError(f"only {len(links)} of {self._record.nodes} nodes were ready for it")
            heartbeat()
            time.sleep(0.05)
        if any(os.readlink(link) != self._inbox for link in links):
            raise StagerError("the nodes have different scratch folders")

    def _join(self, part: Sequence[int], outgoing: str, heartbeat: Callable[[], None]) -> None:
        with open(outgoing, "wb") as joined:
            for shard in part:
                with open(self._backend.pack.shards[shard], "rb", buffering=0) as file:
                    if os.fstat(file.fileno()).st_size != self._sizes[shard]:
                        raise StagerError(f"{file.name} is damaged")
                    while block := file.read(_READ_SIZE):
                        joined.write(block)
                        heartbeat()


def _size(path: str) -> int:
    """Opens the file, as NFS would otherwise answer from its cache."""
    try:
        with open(path, "rb") as file:
            return os.fstat(file.fileno()).st_size
    except OSError:
        return -1


class _Heartbeat:
    """Shows the other nodes that the sender is alive, by appending to a shared file."""

    def __init__(self, path: str) -> None:
        self._path, self._next_at = path, 0.0

    def __call__(self) -> None:
        if time.monotonic() >= self._next_at:
            self._next_at = time.monotonic() + 2
            with open(self._path, "ab") as file:
                file.write(b".")
