"""Keeping the copies that the job has open in step with their sources."""

import contextlib
import queue
import threading
import time

from stager.store.index import Index
from stager.util.processes import affordable_threads

_TICK_SECONDS = 0.1
_MOST_THREADS = 16


def follow_open_copies(index: Index) -> None:
    """Never returns. Each check waits for a server and a refresh may take long, so several run side by side."""
    due: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    unfinished: set[int] = set()
    threads = 0

    def work() -> None:
        while (number := due.get()) is not None:
            index.follow(number)
            unfinished.remove(number)

    while True:
        time.sleep(_TICK_SECONDS)
        behind = len(unfinished)
        for number in index.to_follow():
            if number not in unfinished:
                unfinished.add(number)
                due.put(number)
        wanted = max(behind + bool(unfinished), threads)
        wanted = affordable_threads(min(wanted, _MOST_THREADS)) if wanted > 1 else wanted
        with contextlib.suppress(RuntimeError):  # the job has taken the last thread; the next tick tries again
            while threads < wanted:
                threading.Thread(target=work, daemon=True).start()
                threads += 1
        while threads > wanted:
            due.put(None)
            threads -= 1
