"""`with stager.profile(folder):` records a region of a running program."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from stager.client.regions import preloaded, tracing
from stager.recording.rows import Recording
from stager.recording.saved import SAVED_SUFFIX, save_recording
from stager.util.errors import StagerError, describe, say


@contextlib.contextmanager
def profile(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """Record the file I/O of this process and its workers during the block, as one more file in `folder`.

    Gives that file's path. Once the block has ended, `stager.load_profile` and `stager report` read the file or the
    whole folder. If the block cannot be recorded, it runs all the same, with a warning.
    """
    target = Path(folder).expanduser().absolute()
    try:
        target.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StagerError(f"cannot record in {folder}: {error.strerror}") from None
    owner = os.getpid()
    path = target / f"{time.time_ns()}-{os.uname().nodename}-{owner}{SAVED_SUFFIX}"
    stack = contextlib.ExitStack()
    collect: Callable[[], Recording] | None = None
    with _warning(f"the profiled region for {folder} is not recorded"):
        collect = stack.enter_context(preloaded.region() if preloaded.is_loaded() else tracing.region())
    try:
        yield path
    finally:
        if (
            collect is not None and os.getpid() == owner
        ):  # a child that was forked in the block may leave through it too
            with _warning(f"the profiled region for {folder} was lost"):
                with stack:
                    recording = collect()
                save_recording(recording, path)
                if not recording.complete:
                    say(f"warning: the profiled region for {folder} is incomplete: the recorder was full")


@contextlib.contextmanager
def _warning(what: str) -> Iterator[None]:
    """Turn an error into a warning: a failure to profile must not end a training run."""
    try:
        yield
    except (StagerError, OSError) as error:
        say(f"warning: {what}: {describe(error)}")
