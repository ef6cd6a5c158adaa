"""The nodes of a job that share one tree of outputs. They speak through files in its hidden folder.

Many shared file systems have no locks between nodes, so all here rests on `symlink`, `rmdir` and `open` alone.
"""

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from stager.transfer.outputs.tree import HIDDEN, Tree
from stager.util.errors import StagerError

POLL_SECONDS = 0.1
_BEAT_SECONDS = 1


def pointer(destination: str, job: str) -> str:
    """A link whose target is the id of the job's tree."""
    return f"{destination}/{HIDDEN}job-{job}"


def find_tree(destination: str, job: str) -> Tree | None:
    os.listdir(destination)  # NFS remembers that a name is missing until its folder is opened
    try:
        return Tree(destination, os.readlink(pointer(destination, job)))
    except FileNotFoundError:
        return None


def is_open(tree: Tree) -> bool:
    """Whether a node can join."""
    with contextlib.suppress(FileNotFoundError):
        return "members" in os.listdir(tree.hidden)
    return False


class Member:
    """This node. Its file holds its name, how many passes it has finished, and a count that shows it alive."""

    def __init__(self, tree: Tree, tag: str, patience: float) -> None:
        self._tree, self.tag, self._patience = tree, tag, patience
        self._members, self._lock = Path(tree.hidden, "members"), f"{tree.hidden}/publishing"
        self._heard: dict[str, tuple[list[str], float]] = {}
        self._passes = self._passes_of(tag) or 0  # of a process that drained here before
        self._left, self._reporting = threading.Event(), threading.Lock()
        threading.Thread(target=self._beat, daemon=True).start()

    @staticmethod
    def join(tree: Tree, tag: str) -> None:
        """Raises FileNotFoundError if the last node has just left."""
        Path(tree.hidden, "members", tag).write_text(f"{os.uname().nodename} 0 0")

    def _beat(self) -> None:
        while not self._left.wait(_BEAT_SECONDS):
            self.report()

    def report(self, passes: int = 0) -> None:
        with self._reporting, contextlib.suppress(OSError), open(self._members / self.tag, "r+") as file:
            self._passes += passes
            file.write(f"{os.uname().nodename} {self._passes} {time.time_ns()}")

    def stop(self) -> None:
        self._left.set()

    def leave(self) -> bool:
        """True for the last one."""
        self.stop()
        with self._reporting:  # NFS keeps a removed file that is open, under another name
            (self._members / self.tag).unlink(missing_ok=True)
        try:
            self._members.rmdir()
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return True

    def is_first(self) -> bool:
        return min(self._tags(), default=self.tag) == self.tag

    def _tags(self) -> list[str]:
        with contextlib.suppress(FileNotFoundError):
            return [name for name in os.listdir(self._members) if re.fullmatch("[0-9a-f]+", name)]
        return []

    def _passes_of(self, tag: str) -> int | None:
        """None if that node has left. Raises if it has been silent for too long."""
        try:
            words = (self._members / tag).read_text().split()
        except FileNotFoundError:
            return None
        if self._heard.get(tag, ([""], 0))[0] != words:
            self._heard[tag] = words, time.monotonic()
        elif time.monotonic() - self._heard[tag][1] > self._patience:
            raise StagerError(
                f"outputs for {self._tree.destination} wait for files on {words[0] if words else 'another node'}, "
                "where nothing drains them",
                f"run `stager flush` there; if they are lost, remove {self._tree.hidden}",
            )
        return int(words[1]) if len(words) == 3 else 0

    def await_passes(self, behind: Callable[[], Collection[str]]) -> None:
        """Returns when each node that `behind` names has made a whole pass since this call, or has left."""
        goals = {tag: (self._passes_of(tag) or 0) + 2 for tag in behind() if tag != self.tag}
        while goals:
            time.sleep(POLL_SECONDS)
            still = behind()
            goals = {
                tag: goal
                for tag, goal in goals.items()
                if tag in still and (passes := self._passes_of(tag)) is not None and passes < goal
            }

    @contextlib.contextmanager
    def publishing(self, each_poll: Callable[[], object]) -> Iterator[None]:
        """One node at a time changes the destination."""
        while True:
            with contextlib.suppress(FileExistsError):
                os.symlink(self.tag, self._lock)
                break
            with contextlib.suppress(FileNotFoundError):
                if (holder := os.readlink(self._lock)) == self.tag or self._passes_of(holder) is None:
                    os.unlink(self._lock)  # it died with the lock
            each_poll()
            time.sleep(POLL_SECONDS)
        try:
            yield
        finally:
            Path(self._lock).unlink(missing_ok=True)
