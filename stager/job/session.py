"""One job's store on one node. Every front end makes the same four calls: attach, wait, environment and detach."""

import contextlib
import dataclasses
import fcntl
import os
import signal
import time
import weakref
from collections.abc import Callable, Iterable, Mapping

from stager.job import learning
from stager.job.environment import job_recorder, job_variables
from stager.job.launch import fork_agent, spawn_agent
from stager.job.summary import Summary, summarise
from stager.settings.request import Request, Wait, parse_wait
from stager.store import memory_folder
from stager.store.folders import is_named, marked_folders, regain, remove_marked, require_ours, store_path
from stager.store.index import AgentState, Index
from stager.store.layout import MESSAGES, REQUEST, make_job_folder
from stager.store.locks import Locks
from stager.store.pack_names import is_pack
from stager.store.scratch import choose_tiers, is_jobs_own
from stager.util.atomic import locked
from stager.util.errors import StagerError, describe, printable
from stager.util.watchdog import Watchdog

SILENT_AGENT_SECONDS = 10
_FEW_FILES, _FEW_BYTES = 1000, 10**8  # which one process removes as fast as several
_BACKENDS_NS = 500_000_000
_UNREADABLE = (StagerError, OSError, ValueError, TypeError, KeyError)  # of a damaged store, or another version's


class Job:
    def __init__(self, folder: str, locks: Locks | None = None) -> None:
        require_ours(folder)
        self.folder = folder
        self.locks = locks or Locks(folder)
        self._memory_folder = memory_folder.linked_from(folder)
        if self._memory_folder:
            weakref.finalize(self, os.close, memory_folder.lease(self._memory_folder))
        self.index = Index(folder)
        with open(f"{folder}/{REQUEST}") as file:
            self.request = Request.from_json(file.read())
        # Kept open, so that warnings still arrive when scratch is deleted under the job.
        self._messages = os.open(f"{folder}/{MESSAGES}", os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW)
        self.folders = [folder, *(os.fsdecode(tier.folder) for tier in self.index.tiers[1:])]
        self.started_agent: int | None = None

    @classmethod
    def attach(cls, request: Request, key: str, may_use_memory: bool = True) -> "Job":
        """Make the store or join those who use it, and take a lease on it."""
        if request.manifest and request.check == "never" and request.wait != "all":
            from stager.sources.packs import stands_alone

            if stands_alone(request.manifest_path, request.remap):  # there is no source to fall back on
                request = dataclasses.replace(request, wait="all")
        tiers = choose_tiers(request.scratch, budget=request.budget, memory_limit=request.memory)
        folder = store_path(tiers[0].path, key, hidden=any(is_jobs_own(tier.path) for tier in tiers))
        recovered = bool(request.name) and _learn_from_killed_runs(tiers[0].path, request)
        cause = "it is being removed, and does not go away"
        for _ in range(200):
            if not os.path.lexists(folder):
                if locks := make_job_folder(request, tiers, os.path.basename(folder), may_use_memory):
                    job = cls(folder, locks)
                    learning.begin(request, job.index, recovered, job.post)
                    return job
                continue
            with contextlib.suppress(FileNotFoundError):
                require_ours(folder)
            try:
                if joined := cls._join(folder):
                    return joined
                is_wanted = request.keep  # its last user is just leaving
            except _UNREADABLE as error:
                cause, is_wanted = describe(error), False
            if is_wanted or not remove_if_unused(folder):
                time.sleep(0.01)
        raise StagerError(f"{folder}: {cause}")

    @classmethod
    def _join(cls, folder: str) -> "Job | None":
        locks = Locks(folder)
        with contextlib.ExitStack() as unless_joined:
            unless_joined.callback(locks.close)
            job = cls(folder, locks)
            with locks.gate():
                if not ((job.request.keep or locks.others_hold()) and locks.hold()):
                    return None
            unless_joined.pop_all()
        return job

    @classmethod
    def find(cls, scratch: Iterable[str], key: str) -> "Job | None":
        folders = (store_path(path, key) for path in scratch)
        return next((cls(folder) for folder in folders if regain(folder) and os.path.lexists(f"{folder}/index")), None)

    def wait(self, *each_tick: Callable[[], object], start_agent: Callable[[], object] | None = None) -> None:
        """Begin a job step. Returns when as much is local as was asked for, or the agent can do no more."""
        self.index.begin_step()
        start_agent() if start_agent else self.ensure_agent(fork=True)
        self._expect_backends()
        agent, target, watchdog = self.index.agent, parse_wait(self.request.wait), Watchdog()
        while target and not self._reached(target):
            agent.hurry_until = int(time.time()) + 2
            if watchdog.seconds(agent.heartbeat) > SILENT_AGENT_SECONDS:
                self.report_fault("the copier has stopped")
                break
            for call in each_tick:
                call()
            time.sleep(0.01)
        agent.hurry_until = 0

    def environment(self, base: Mapping[str, str], preload: bool = True) -> dict[str, str]:
        """The variables to set on top of `base`."""
        recorder = job_recorder(base, self.folder, self.index.head.recording_limit) if self.request.name else {}
        return job_variables(base, [*self.folders, *filter(None, [self._memory_folder])], preload, recorder)

    def detach(self, succeeded: bool = False, *, job_is_over: bool = False) -> Summary:
        """Give up the lease. The last to do so ends the agent and, unless the store is to be kept, removes it."""
        if job_is_over:  # so the agent's own lease must not count
            self.stop_agent()
        # A killed agent that hangs in the source keeps its lease, but will never run again.
        if not self.locks.leave() and not job_is_over:
            return self.summary()
        self.stop_agent()
        summary = self.summary()
        summary = summary._replace(finished=True, state=summary.state if summary.cause else "finished")
        if self.request.status_file:
            summary.save(self.request.status_file)
        if job_is_over or not (self.request.keep and self.index.head.is_complete and self.index.has_table()):
            self.index.agent.state = AgentState.FINISHED
            self._remove(succeeded)
        else:
            self.locks.close()
        return summary

    def ensure_agent(self, *, fork: bool = False) -> None:
        """`fork` spares a new interpreter's start, and is for callers that have no threads."""
        if self.agent_alive() or self.index.agent.state == AgentState.DEGRADED:
            return
        self.index.agent.heartbeat = int(time.time())
        # No preloaded profiler may take the copier's reads for the job's.
        self.started_agent = (fork_agent if fork and "LD_PRELOAD" not in os.environ else spawn_agent)(self.folder)

    def agent_alive(self) -> bool:
        return self.locks.agent() is not None

    def stop_agent(self) -> None:
        for agent in {self.locks.agent(), self.started_agent}:
            if agent:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(agent, signal.SIGKILL)
        self.started_agent = None
        deadline = time.monotonic() + 2  # a thread that hangs in the source cannot die until that answers
        while self.agent_alive() and time.monotonic() < deadline:
            time.sleep(0.001)

    def _reached(self, target: Wait) -> bool:
        head, agent = self.index.head, self.index.agent
        if self.index.agent_state() in (AgentState.IDLE, AgentState.DEGRADED):
            return True
        if target.size:
            return bool(head.ready_bytes >= target.size)
        if target.share == 1 or not head.is_complete:
            return False
        if agent.planned_bytes:
            return bool(head.ready_bytes >= target.share * agent.planned_bytes)
        return bool(head.ready_files >= target.share * agent.planned_files)

    def _expect_backends(self) -> None:
        """The job's first opens wait for the plan, if a pack or the cache can then spare the source them too."""
        request, head = self.request, self.index.head
        if not request.manifest or request.wait == "all" or request.start_delay or head.patience:
            return
        if request.cache or is_pack(request.manifest_path):
            from stager.sources.packs import top_folder

            if folder := top_folder(request.manifest_path, request.remap):
                head.awaited_folder = folder[:255]
                head.awaited_until = time.monotonic_ns() + _BACKENDS_NS

    def post(self, text: str) -> None:
        """Leave a line for the job's output, which the agent cannot reach."""
        with contextlib.suppress(OSError), locked(self._messages):
            os.write(self._messages, f"{printable(text)}\n".encode())

    def report_fault(self, cause: str, consequence: str = "what is not copied comes from the source") -> None:
        """Only the first, as later ones mostly follow from it."""
        if not self.index.agent.cause:
            self.index.agent.cause = printable(cause).encode()[:1023]
            self.post(f"warning: {cause}; {consequence}")

    def take_messages(self) -> list[str]:
        """The lines that no one has taken yet."""
        agent = self.index.agent
        try:
            with locked(self._messages, fcntl.LOCK_EX | fcntl.LOCK_NB):
                text = os.pread(self._messages, 2**20, agent.messages_taken)
                agent.messages_taken += len(text)
        except OSError:  # another process is taking them, or the disk has failed
            return []
        return text.decode(errors="replace").splitlines()

    def summary(self) -> Summary:
        gone, request = not self.locks.folder_stands(), self.request
        return summarise(self.index, scratch_gone=gone, learnt=bool(request.name), budgeted=request.budget is not None)

    def _remove(self, succeeded: bool) -> None:
        """What was recorded goes into the history first, however the job ended and whoever cleans up."""
        if os.path.lexists(self.folder) and not self.locks.folder_stands() and os.path.exists(f"{self.folder}/index"):
            return  # scratch was wiped, and this is a successor's
        if self.request.name and self.locks.folder_stands():
            learning.add_run(self.request, self.index, succeeded, self.post)
        if self.request.cache and self.index.head.job_changes and self.index.has_table():
            from stager.job.backends import forget_changed_files

            forget_changed_files(self.request, self.index)
        is_large = self.index.head.ready_files > _FEW_FILES or self.index.head.ready_bytes > _FEW_BYTES
        if self._memory_folder:
            memory_folder.remove(self._memory_folder)
        for folder in reversed(self.folders):
            if os.path.basename(folder) == os.path.basename(self.folder):
                remove_marked(folder, is_large)


def remove_if_unused(folder: str) -> bool:
    """Removes a store on which no process has a lease, even one that cannot be read."""
    if is_named(folder, "new-", "removed-"):
        return remove_marked(folder)
    if os.path.exists(f"{folder}/job-record"):  # a link that resolves while its Slurm job runs
        return False
    try:
        locks = Locks(folder)
    except FileNotFoundError:  # half removed, or a further tier
        return not os.path.exists(f"{folder}/first-tier") and remove_marked(folder)
    with contextlib.closing(locks):
        if locks.others_hold() or not locks.leave() or not locks.folder_stands():
            return False
        with contextlib.suppress(*_UNREADABLE):
            job = Job(folder, locks)
            job.stop_agent()
            job._remove(succeeded=False)
        return not os.path.lexists(folder) or remove_marked(folder)


def remove_abandoned(scratch_folders: Iterable[str], staged_too: bool = False, spare: str = "") -> list[str]:
    """Removes this user's stores that outlived their jobs, and returns their names."""
    removed = []
    for scratch in dict.fromkeys(scratch_folders):
        for folder in marked_folders(scratch):
            with contextlib.suppress(OSError):
                if folder != spare and (staged_too or not is_named(folder, "staged-")) and remove_if_unused(folder):
                    removed.append(folder)
    memory_folder.remove_orphans()
    return removed


def _learn_from_killed_runs(scratch: str, request: Request) -> bool:
    """A run whose every process was killed has left its recording in its store."""
    found = False
    for folder in marked_folders(scratch):
        with contextlib.suppress(*_UNREADABLE), open(f"{folder}/{REQUEST}") as file:
            other = Request.from_json(file.read())
            if (other.name, other.work_folder) == (request.name, request.work_folder):
                found |= _learn_from(folder)
    return found


def _learn_from(folder: str) -> bool:
    """Its agent may have outlived it, and be at that work now."""
    deadline = time.monotonic() + 5
    with contextlib.closing(Locks(folder)) as locks:
        while locks.is_being_removed() and locks.folder_stands() and time.monotonic() < deadline:
            time.sleep(0.01)
        return not locks.folder_stands() or remove_if_unused(folder)
