"""Draining all of a job's outputs: at its end, when it asks, or after its death."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from stager.job.output_lease import opened, try_lock
from stager.job.progress import drain_bar
from stager.transfer.bandwidth import Bandwidth
from stager.transfer.outputs.copying import Carrier
from stager.transfer.outputs.drain import Drain
from stager.transfer.outputs.folder import OutputFolder
from stager.transfer.outputs.relay import Relay
from stager.transfer.outputs.writers import Writers
from stager.util.errors import StagerError, describe, say
from stager.util.units import count, format_size

_RETRY_SECONDS = (0.5, 1, 2, 4, 8)
_STRAGGLER_SECONDS = 5
_MOST_LAST_PASSES = 100
_LONGEST_FAULT = 2**16


def drain_for(folder: OutputFolder, carrier: Carrier, late: bool = False) -> Drain | Relay:
    return (Relay if folder.job else Drain)(folder, carrier, late)


def drain_whole(folder: OutputFolder, drain: Drain | Relay, last: bool) -> None:
    """Raises once a fault has outlasted the retries."""
    pauses, cause = iter(_RETRY_SECONDS), "a process keeps changing them"
    for _ in range(_MOST_LAST_PASSES):
        try:
            if drain.run_pass(last=last):
                return
        except OSError as error:
            if not (pause := next(pauses, 0)):
                cause = describe(error)
                break
            time.sleep(pause)
    raise StagerError(
        f"cannot write the outputs to {folder.tree.destination}: {cause}; "
        f"they are in {folder.path}/files on {folder.notice.node}",
        "run `stager flush` there once that is mended",
    )


def _is_still_written(folder: OutputFolder) -> bool:
    """Gives a process such as `tee` the time to follow the command."""
    writers, deadline = Writers(folder.path), time.monotonic() + _STRAGGLER_SECONDS
    writers.look()
    while writers.open and time.monotonic() < deadline:
        time.sleep(0.05)
        writers.look()
    return bool(writers.open)


def finish(folder: OutputFolder, drain: Drain | Relay, carrier: Carrier, tick: Callable[[], object]) -> None:
    """Only for the holder of the folder's exclusive lock."""
    with drain_bar(lambda: (carrier.bytes_done, carrier.bytes_due), tick):
        if _is_still_written(folder):
            drain_whole(folder, drain, last=False)
            return say(
                f"warning: a process that outlives the command still writes in {folder.path}; "
                f"when it has ended, run `stager flush` on {folder.notice.node}"
            )
        drain_whole(folder, drain, last=True)
        if not drain.close():
            say(f"warning: {folder.tree.hidden} keeps files that the job moved or removed out of sight")
        folder.remove()
    if carrier.files_copied or not folder.job:
        say_drained(folder, carrier)


def say_drained(folder: OutputFolder, carrier: Carrier) -> None:
    amount = f"{count(carrier.files_copied, 'file')} ({format_size(carrier.bytes_copied)})"
    say(f"drained {amount}{f' from {folder.notice.node}' * bool(folder.job)} to {folder.tree.destination}")


def ask_drain(path: str) -> bool:
    """Returns when all that the job has closed has been drained, or with False if nothing drains there."""
    request = Path(path, "requests", os.urandom(6).hex())
    with opened(str(request)) as reply, opened(f"{path}/drain") as lock:
        while request.exists():
            if try_lock(lock):
                request.unlink(missing_ok=True)
                return False
            time.sleep(0.02)
        if fault := os.read(reply, _LONGEST_FAULT):
            raise StagerError(os.fsdecode(fault.strip(b"\0")) or "the outputs cannot be drained, and the disk is full")
    return True


def answer(requests: Iterable[Path], fault: str = "") -> None:
    """A request is removed once it has been seen to. It is still empty if all went well."""
    for request in requests:
        if fault:
            with contextlib.suppress(OSError), opened(str(request), os.O_WRONLY) as descriptor:
                os.ftruncate(descriptor, 1)  # which even a full disk allows
                os.write(descriptor, os.fsencode(fault))
        request.unlink(missing_ok=True)


def flush_running(path: str, carrier: Carrier) -> None:
    while not ask_drain(path):
        with opened(f"{path}/drain") as lock:
            if try_lock(lock):
                return drain_whole(folder := OutputFolder(path), drain_for(folder, carrier), last=False)


def flush_abandoned(path: str, bandwidth: Bandwidth, destination: str | None = None) -> bool:
    """Delivers what a dead job left. False if the folder is in use, or is not for `destination`."""
    with contextlib.suppress(OSError, StagerError):  # even a moment's lock would make others take the job for alive
        if destination not in (None, OutputFolder(path).tree.destination):
            return False
    with contextlib.ExitStack() as stack:
        try:
            if not try_lock(stack.enter_context(opened(path, os.O_RDONLY))):
                return False
            folder = OutputFolder(path)
        except FileNotFoundError:  # another has just finished it
            return False
        if destination not in (None, folder.tree.destination):
            return False
        if not folder.is_ready:
            if not folder.job:
                folder.tree.remove()
            folder.remove()
            return True
        (writers := Writers(path)).look()
        if writers.open:  # a process that has outlived the job's parent
            return False
        finish(folder, drain_for(folder, carrier := Carrier(bandwidth), late=True), carrier, lambda: None)
    return True
