"""A supervisor's part in draining a job's outputs.

Each of the job's supervisors on a node holds a shared lock on the node's folder. One holds the lock `drain`, and the
others leave it requests. Whoever leaves last, or later finds the folder unlocked, drains the rest and removes it.
"""

import contextlib
import fcntl
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from stager.job import flushing
from stager.job.environment import FOLDER_VARIABLE, OUTPUTS_VARIABLE, preload_variables
from stager.job.output_lease import lease, take_folder, try_lock
from stager.job.progress import drain_bar
from stager.settings.request import Request
from stager.store.index import JOB_VARIABLE, Index
from stager.store.scratch import choose_tiers
from stager.transfer.bandwidth import Bandwidth
from stager.transfer.outputs import members
from stager.transfer.outputs.copying import Carrier
from stager.transfer.outputs.drain import Drain
from stager.transfer.outputs.folder import OutputFolder, folders_on_this_node, notices
from stager.transfer.outputs.relay import Relay
from stager.util.errors import StagerError, describe, say

_OUTER_VARIABLE = "STAGER_OUTER_OUTPUT_FOLDER"  # the job's parent puts an inherited FOLDER_VARIABLE here
_POLL_SECONDS = 0.02


def _outer_folder(destination: str) -> tuple[OutputFolder, int] | None:
    """A run inside a run shares its folder, or the two would not see each other's files."""
    with contextlib.suppress(OSError, StagerError):
        outer = OutputFolder(os.environ.get(_OUTER_VARIABLE, ""))
        if destination in (outer.tree.destination, outer.tree.files):
            held = lease(outer.path, outer.tree.destination, outer.key)
            return None if held is None else (OutputFolder(outer.path), held)
    return None


class Outputs:
    def __init__(self, request: Request, destination: str, key: str, job: str | None = None) -> None:
        self._bandwidth = Bandwidth(request.node_bandwidth)
        self._carrier = Carrier(self._bandwidth)
        self.folder, self._lease = _outer_folder(destination) or self._own_folder(request, destination, key, job)
        self._drain_lock = os.open(f"{self.folder.path}/drain", os.O_RDONLY | os.O_CREAT, 0o600)
        self._drain: Drain | Relay | None = None
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_draining, daemon=True)

    def _own_folder(self, request: Request, destination: str, key: str, job: str | None) -> tuple[OutputFolder, int]:
        tiers = choose_tiers(request.scratch, memory_limit=request.memory)
        scratch = min(tiers, key=lambda tier: tier.in_memory).path  # where the job's own limit does not count them
        for other in folders_on_this_node([scratch]):  # a job that resumes must find its last checkpoint
            try:
                flushing.flush_abandoned(other, self._bandwidth, destination)
            except StagerError as error:
                say(f"warning: {describe(error)}")
        for notice in notices() if job is None else ():  # the nodes of this job itself would be among them
            if notice.destination == destination and notice.node != os.uname().nodename:
                advice = "if their job is dead, `stager flush` there"
                say(f"warning: {notice.node} holds outputs for {destination}; {advice}")
        return take_folder(scratch, destination, key, job)

    def start(self, base: Mapping[str, str], preload: bool) -> dict[str, str]:
        """Begins to drain, and gives the variables to set on top of `base`."""
        tree = self.folder.tree
        with contextlib.suppress(KeyError, StagerError):
            self._bandwidth.share(Index(base[JOB_VARIABLE]))
        # Slurm's SIGTERM goes to every process, and a thread keeps the mask that it starts with.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        self._thread.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        with contextlib.suppress(OSError):  # a kill leaves no one to say where the files are
            Path(tree.home, "watched" if preload else "unwatched").touch(exist_ok=False)
            say(f"outputs wait in {self.folder.path} until drained; after a kill, run `stager flush` on each node")
        settings = {OUTPUTS_VARIABLE: tree.files, FOLDER_VARIABLE: self.folder.path}
        return preload_variables(base, settings, [self.folder.path, tree.destination]) if preload else settings

    def _keep_draining(self) -> None:
        requests, next_look, warned = Path(self.folder.path, "requests"), 0.0, False
        while not self._ended.wait(_POLL_SECONDS):
            if not try_lock(self._drain_lock):
                continue
            waiting = []
            try:
                waiting = list(requests.iterdir())
                self._drain = drain = self._drain or flushing.drain_for(self.folder, self._carrier)
                if waiting:
                    flushing.drain_whole(self.folder, drain, last=False)
                    drain.give_up_space()
                    flushing.answer(waiting)
                if (started := time.monotonic()) > next_look:
                    spent = time.thread_time()
                    is_due = drain.is_due()
                    spent = time.thread_time() - spent  # a large tree is scanned less often
                    next_look = started + min(max(20 * spent, 0.2), 2)
                    if is_due:
                        drain.run_pass()
                    drain.give_up_space()
            except Exception as error:  # while this process holds the lock, others wait for its answers
                flushing.answer(waiting, describe(error))
                if not warned:
                    say(f"warning: draining the outputs failed, and is tried again: {describe(error)}")
                next_look, warned = time.monotonic() + 2, True

    def end(self, each_tick: Callable[[], object]) -> bool:
        """Returns when this rank's outputs are at the destination, or with False if they cannot be brought there."""
        try:
            self._end(each_tick)
        except (StagerError, OSError) as error:
            say(describe(error))
            return False
        return True

    def _end(self, each_tick: Callable[[], object]) -> None:
        self._ended.set()
        with drain_bar(lambda: (self._carrier.bytes_done, self._carrier.bytes_due), each_tick):
            if self._thread.is_alive():
                self._thread.join()
            is_last = try_lock(self._lease) or self._leave_to_others()
        if is_last and os.path.exists(f"{self.folder.path}/about.json"):
            drain = self._drain or flushing.drain_for(self.folder, self._carrier)
            flushing.finish(self.folder, drain, self._carrier, each_tick)
        elif self._carrier.files_copied:
            flushing.say_drained(self.folder, self._carrier)

    def _leave_to_others(self) -> bool:
        """Drains what is closed. True if the node's other ranks have all left meanwhile."""
        fcntl.flock(self._lease, fcntl.LOCK_SH)  # a failed attempt has given the lease up
        if not os.path.exists(f"{self.folder.path}/about.json"):  # and another has used the moment
            return False
        if self._drain:
            flushing.drain_whole(self.folder, self._drain, last=False)
        os.close(self._drain_lock)
        if not self._drain:
            flushing.flush_running(self.folder.path, self._carrier)
        self._drain = None
        return try_lock(self._lease)


def open_outputs(
    typed: str, settings: Callable[[], Request], key: str, job: str | None
) -> tuple[Outputs | None, dict[str, str]]:
    """`job` names the job on all its nodes. Where outputs cannot be staged, gives the variables for doing without."""
    destination = os.path.realpath(os.path.expanduser(typed))
    try:
        os.makedirs(destination, exist_ok=True)
        request = settings()
        if request.nodes > 1 and not job:
            raise StagerError("outputs of several nodes need `srun stager run` or --stage-outputs")
        return Outputs(request, destination, key, job if request.nodes > 1 else None), {}
    except (StagerError, OSError) as error:
        say(f"warning: {describe(error)}; the job writes straight to {destination}")
        with contextlib.suppress(OSError):  # their tree would be removed under this node, which they do not wait for
            if job and members.find_tree(destination, job):
                say("warning: the job's other nodes stage their outputs, and do not see what this one writes")
        return None, {OUTPUTS_VARIABLE: destination, FOLDER_VARIABLE: ""}
