"""A progress bar, for whoever waits at a terminal."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from stager.store.index import Index
from stager.util.units import format_size


@contextlib.contextmanager
def progress_bar(index: Index, shown: bool = True) -> Iterator[Callable[[], None]]:
    """Gives the function that brings the bar up to date."""
    if not (shown and sys.stderr.isatty()):
        yield lambda: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), "{task.fields[size]}", TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("planning", total=None, size="")

        def update() -> None:
            if index.head.is_complete:
                size, done = format_size(index.head.ready_bytes), index.head.ready_files
                progress.update(task, description="staging", total=index.agent.planned_files, completed=done, size=size)

        yield update


@contextlib.contextmanager
def drain_bar(done_and_due: Callable[[], tuple[int, int]], each_tick: Callable[[], object]) -> Iterator[None]:
    """Shows the bytes drained while the block runs, and calls `each_tick` meanwhile."""
    ended = threading.Event()

    def show() -> None:
        with contextlib.ExitStack() as shown:
            progress = None
            while not ended.wait(0.25):
                each_tick()
                if sys.stderr.isatty() and not progress:
                    from rich.console import Console
                    from rich.progress import Progress

                    progress = shown.enter_context(Progress(console=Console(stderr=True), transient=True))
                    progress.console.show_cursor()  # Ctrl-C kills this process, which would leave it hidden
                    task = progress.add_task("draining outputs")
                if progress:
                    done, due = done_and_due()
                    progress.update(task, completed=done, total=due or None)

    (thread := threading.Thread(target=show)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
