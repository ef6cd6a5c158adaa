"""One job's folder on one node, for everyone but the agent that works in it."""

import contextlib
import dataclasses
import fcntl
import os
import signal
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from stager.job.environment import job_recorder, job_variables
from stager.job.launch import fork_agent, spawn_agent
from stager.job.learning import JobMemory
from stager.job.summary import Summary, summarise
from stager.settings.request import Request, Wait
from stager.store.folders import regain, remove_marked, require_ours
from stager.store.index import Index, folder_name
from stager.store.layout import MESSAGES, REQUEST, make_job_folder
from stager.store.locks import Locks
from stager.store.pack_names import is_pack
from stager.store.scratch import Scratch
from stager.util.atomic import locked
from stager.util.errors import StagerError, printable

SILENT_AGENT_SECONDS = 10
_BACKENDS_NS = 500_000_000


class Job:
    def __init__(self, folder: str, locks: Locks | None = None) -> None:
        require_ours(folder)
        self.folder = folder
        self.locks = locks or Locks(folder)
        self.index = Index(folder)
        with open(f"{folder}/{REQUEST}") as file:
            self.request = Request.from_json(file.read())
        # Kept open, so that warnings still arrive when scratch is deleted under the job.
        self._messages = os.open(f"{folder}/{MESSAGES}", os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW)
        self.folders = [folder, *(os.fsdecode(tier.folder) for tier in self.index.tiers[1:])]
        self.started_agent: int | None = None

    @property
    def memory(self) -> JobMemory:
        return JobMemory(self.request, self.index, self.post)

    @classmethod
    def open(cls, request: Request, tiers: Sequence[Scratch], key: str) -> "Job":
        """Make the folder or join those who use it, and hold it."""
        if request.manifest and request.check == "never" and request.wait != "all":
            from stager.sources.packs import stands_alone

            if stands_alone(request.manifest_path, request.remap):  # there is no source to fall back on
                request = dataclasses.replace(request, wait="all")
        folder = os.path.join(tiers[0].path, folder_name(key))
        for _ in range(200):
            if not os.path.lexists(folder):
                if locks := make_job_folder(request, tiers, key):
                    made = cls(folder, locks)
                    if made.memory.is_empty():  # not left to the agent, which a short job would not wait for
                        made.memory.note_learning()
                    return made
            elif job := cls._join(folder):
                return job
            else:
                time.sleep(0.01)
        raise StagerError(f"{folder} is being removed, and does not go away")

    @classmethod
    def _join(cls, folder: str) -> "Job | None":
        try:
            job = cls(folder)
        except (StagerError, OSError, ValueError, TypeError):
            if os.path.lexists(folder):
                require_ours(folder)
                remove_marked(folder)  # damaged, or left by another version
            return None
        with job.locks.gate():
            abandoned = not job.request.keep and not job.locks.others_hold()
            if not abandoned and job.hold():
                return job
        if abandoned and job.locks.leave() and job.locks.folder_stands():
            job.remove()
        job.locks.close()
        return None

    @classmethod
    def find(cls, scratch: Iterable[Scratch | str], key: str) -> "Job | None":
        folders = (os.path.join(tier if isinstance(tier, str) else tier.path, folder_name(key)) for tier in scratch)
        return next((cls(folder) for folder in folders if regain(folder) and os.path.exists(f"{folder}/index")), None)

    def hold(self) -> bool:
        """The agent removes the folder once no process holds it."""
        return self.locks.hold()

    def environment(self, base: Mapping[str, str], preload: bool = True) -> dict[str, str]:
        """The variables to set on top of `base`."""
        recorder = job_recorder(base, self.folder, self.index.head.recording_limit) if self.request.name else {}
        return job_variables(base, self.folders, preload, recorder)

    def begin_step(self) -> None:
        self.index.begin_step()

    def agent_alive(self) -> bool:
        return self.locks.agent() is not None

    def ensure_agent(self, *, fork: bool = False) -> None:
        """`fork` spares a new interpreter's start, and is for callers that have no threads."""
        if self.agent_alive() or self.index.agent.gave_up:
            return
        self.index.agent.heartbeat = int(time.time())
        # No preloaded profiler may take the copier's reads for the job's.
        self.started_agent = (fork_agent if fork and "LD_PRELOAD" not in os.environ else spawn_agent)(self.folder)

    def _reached(self, target: Wait) -> bool:
        head, agent = self.index.head, self.index.agent
        if agent.gave_up or agent.settled_generation == head.generation:
            return True
        if target.size:
            return bool(head.ready_bytes >= target.size)
        if target.share == 1 or not head.size:
            return False
        if agent.planned_bytes:
            return bool(head.ready_bytes >= target.share * agent.planned_bytes)
        return bool(head.ready_files >= target.share * agent.planned_files)

    def expect_backends(self) -> None:
        """The job's first opens wait for the plan, if a pack or the cache can then spare the source them too."""
        request, head = self.request, self.index.head
        if request.wait == "all":  # the job starts after the plan anyway
            return
        if request.manifest and not request.start_delay and (request.cache or is_pack(request.manifest_path)):
            from stager.sources.packs import top_folder

            if not head.patience and (folder := top_folder(request.manifest_path, request.remap)):
                head.awaited_folder = folder[:255]
                head.awaited_until = time.monotonic_ns() + _BACKENDS_NS

    def wait(self, target: Wait, *each_tick: Callable[[], object]) -> None:
        """Returns when that much is local, or the copier can do no more."""
        if not target:
            return
        from stager.util.watchdog import Watchdog

        agent, watchdog = self.index.agent, Watchdog()
        while not self._reached(target) and not agent.stalled:
            agent.hurry_until = int(time.time()) + 1
            if watchdog.seconds(agent.heartbeat) > SILENT_AGENT_SECONDS:
                self.tell_trouble("the copier has stopped")
                return
            for call in each_tick:
                call()
            time.sleep(0.01)
        agent.hurry_until = 0

    def post(self, text: str) -> None:
        """Leave a line for the job's output."""
        with contextlib.suppress(OSError), locked(self._messages):
            os.write(self._messages, f"{printable(text)}\n".encode())

    def tell_trouble(self, cause: str) -> None:
        """Only the first: what follows from it is no news."""
        if not self.index.agent.trouble_told:
            self.index.agent.trouble_told = 1
            self.post(f"warning: {cause}; what is not copied comes from the source")

    def take_messages(self) -> list[str]:
        """The lines that no one has taken yet."""
        agent = self.index.agent
        try:
            with locked(self._messages, fcntl.LOCK_EX | fcntl.LOCK_NB):
                text = os.pread(self._messages, 2**20, agent.messages_taken)
                agent.messages_taken += len(text)
        except BlockingIOError:
            return []
        return text.decode(errors="replace").splitlines()

    def summary(self) -> Summary:
        summary = summarise(
            self.index,
            scratch_gone=not self.locks.folder_stands(),
            learnt=bool(self.request.name),
            budgeted=self.request.budget is not None,
        )
        no_plan_was_due = not self.index.head.size and self.memory.is_empty()
        return summary._replace(remarks=[]) if no_plan_was_due else summary

    def stop_agent(self) -> None:
        for agent in {self.locks.agent(), self.started_agent}:
            if agent:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(agent, signal.SIGKILL)
        self.started_agent = None
        deadline = time.monotonic() + 2  # a thread that hangs in the source cannot die until that answers
        while self.agent_alive() and time.monotonic() < deadline:
            time.sleep(0.001)

    def remove(self, succeeded: bool = False) -> None:
        """What was recorded goes into the history first, however the job ended and whoever cleans up."""
        self.stop_agent()
        if self.request.name and self.locks.folder_stands():
            self.memory.add_this_run(succeeded)
        if self.request.cache and self.index.head.job_changes and self.index.has_table():
            from stager.job.backends import forget_changed_files

            forget_changed_files(self)
        for folder in reversed(self.folders):
            if os.path.basename(folder) == os.path.basename(self.folder):
                remove_marked(folder)

    def finish(self, succeeded: bool = False) -> Summary:
        self.stop_agent()
        summary = self.summary()._replace(finished=True)
        if self.request.status_file:
            summary.save(self.request.status_file)
        self.remove(succeeded)
        return summary
