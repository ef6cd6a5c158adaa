"""Keeping the copies that the job has open in step with their sources."""

import queue
import threading
import time

from stager.store.index import Index

_TICK_SECONDS = 0.1
_MOST_THREADS = 16


def follow_open_copies(index: Index) -> None:
    """Never returns. Each check waits for a server and a refresh may take long, so several run side by side."""
    due: queue.SimpleQueue[int] = queue.SimpleQueue()
    unfinished: set[int] = set()
    threads = 0

    def work() -> None:
        while True:
            index.follow(number := due.get())
            unfinished.remove(number)

    while True:
        time.sleep(_TICK_SECONDS)
        behind = len(unfinished)
        for number in index.to_follow():
            if number not in unfinished:
                unfinished.add(number)
                due.put(number)
        while threads < min(behind + bool(unfinished), _MOST_THREADS):
            threading.Thread(target=work, daemon=True).start()
            threads += 1
