"""A profiled region in a plain Python process, through DFTracer.

DFTracer attaches only once and cannot be paused, so it traces from the first region on, and regions are cut by time.
Between regions a thread discards the trace, except for the lines that later events refer to.
"""

import atexit
import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from stager.client.regions.events import recording_of
from stager.client.regions.process_tree import of_process_tree
from stager.recording.rows import Recording
from stager.util.atomic import locked
from stager.util.errors import StagerError

_SETTINGS = {
    "DFTRACER_ENABLE": "1",
    "DFTRACER_INIT": "FUNCTION",
    "DFTRACER_DATA_DIR": "all",
    "DFTRACER_INC_METADATA": "1",
    "DFTRACER_TRACE_COMPRESSION": "0",
    "DFTRACER_WRITE_BUFFER_SIZE": "1",  # nothing can make it flush, and workers are killed
    "DFTRACER_BIND_SIGNALS": "0",
    "DFTRACER_TIME_METRIC": "US",
}
_DISCARD_SECONDS = 2
_BLOCK = 2**22
_REFERRED_TO = re.compile(rb'"name":"(?:FH|SH|start|f?chdir)",')
_NAMED = re.compile(rb'"value":"(\w+)"}}')
_KEPT = "kept.pfw"  # DFTracer does not trace files with this suffix
_PUNCH_HOLE = 3


@functools.cache
def _attach() -> Path:
    try:
        # Not dftracer.python, which takes over SIGINT and SIGTERM.
        from dftracer import dftracer
    except ImportError:
        hint = "start the program with `stager record` or `stager run`, or `pip install 'slurm-stager[dftracer]'`"
        raise StagerError("neither stager's recorder nor DFTracer is here", hint) from None
    if os.environ.get("DFTRACER_ENABLE") == "1":
        raise StagerError("DFTracer already traces this program", "start it with `stager record` instead")
    folder, owner = Path(tempfile.mkdtemp(prefix="stager-trace-")), os.getpid()
    (folder / _KEPT).touch()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    earlier = {name: os.environ[name] for name in _SETTINGS if name in os.environ}
    os.environ.update(_SETTINGS)
    try:
        dftracer.initialize(log_file=str(folder / "trace"), data_dirs="all", process_id=-1)
    finally:
        for name in _SETTINGS:
            del os.environ[name]
        os.environ.update(earlier)
    threading.Thread(target=_keep_discarding, args=(folder,), name="stager-trace", daemon=True).start()
    return folder


@contextlib.contextmanager
def _locked(folder: Path, kind: int) -> Iterator[None]:
    with open(folder / _KEPT, "rb") as file, locked(file.fileno(), kind):
        yield


def _blocks(trace: Path) -> Iterator[tuple[list[bytes], int]]:
    """The whole lines that have not been discarded, and the offset at which they end."""
    with open(trace, "rb", buffering=0) as file:
        try:
            at = os.lseek(file.fileno(), 0, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        end = os.fstat(file.fileno()).st_size
        while block := os.pread(file.fileno(), min(_BLOCK, end - at), at).rpartition(b"\n")[0]:
            at += len(block) + 1
            yield block.lstrip(b"\0").split(b"\n"), at


def _traces(folder: Path) -> list[Path]:
    return sorted(folder.glob("trace-*.pfw"), key=os.path.getmtime)


def _discard(folder: Path, kept: set[int]) -> None:
    """Punch a hole over each trace, after saving the lines that later events need. `kept` holds their hashes."""
    for trace in _traces(folder):
        end = 0
        with open(folder / _KEPT, "ab") as file:
            for lines, end in _blocks(trace):  # noqa: B007
                for line in filter(_REFERRED_TO.search, lines):
                    key = hash(named[1] if (named := _NAMED.search(line)) else line)
                    if key not in kept:
                        kept.add(key)
                        file.write(line + b"\n")
        with open(trace, "r+b") as file:
            ctypes.CDLL(None).fallocate(file.fileno(), _PUNCH_HOLE, ctypes.c_int64(0), ctypes.c_int64(end))


def _keep_discarding(folder: Path) -> None:
    kept: set[int] = set()
    while True:
        time.sleep(_DISCARD_SECONDS)
        with contextlib.suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            _discard(folder, kept)


@contextlib.contextmanager
def region() -> Iterator[Callable[[], Recording]]:
    folder = _attach()

    def collect() -> Recording:
        ended_ns = time.time_ns()
        lines = (line for trace in (folder / _KEPT, *_traces(folder)) for block, _ in _blocks(trace) for line in block)
        recording = recording_of(lines, began_ns, ended_ns)
        return of_process_tree(recording, recording.processes, without=str(folder))

    with _locked(folder, fcntl.LOCK_SH):
        began_ns = time.time_ns()
        yield collect
