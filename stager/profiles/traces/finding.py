"""Tells the files of traces from others, and reads the traces that they make up."""

import contextlib
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from stager.profiles.traces.dftracer import read_dftracer
from stager.profiles.traces.recorder import read_recorder, read_recorder_text
from stager.profiles.traces.recorder_files import EXPORTED_LINE
from stager.profiles.traces.trace import Trace
from stager.util.errors import StagerError

Kind = Literal["Recorder", "Recorder text", "DFTracer"]

HEAD_BYTES = 4096
_DFTRACER_SUFFIXES = (b".pfw", b".pfw.gz")
_DFTRACER_EVENT = re.compile(rb'(\xef\xbb\xbf)?[\s[]*{\s*"(id|name)":[^\n]*"cat":[^\n]*"pid":[^\n]*"ph":')
_RECORDER_MARKS = (b"/recorder.mt", b"/recorder.dat", b"/0.cst", b"/0.itf")
_RECORDER_FILE = re.compile(rb"VERSION|(recorder|ug|\d+)\.(mt|dat|cst|cfg|ts|itf)")
_KILLED = re.compile(rb"/recorder-(logs|\d{8})/([^/]*/)?0\.ts$")  # elsewhere, 0.ts is a piece of video
_OTHER_EXPORT = re.compile(rb"/_chrome/timeline_\d+\.json$|/_parquet/[^/]*\.parquet$")
_EXPORTED_NAME = re.compile(rb"\d+(\.itf)?\.txt")
_SUFFIXES = (*_DFTRACER_SUFFIXES, *_RECORDER_MARKS, b"/0.ts", b".txt", b".json", b".parquet")
_PROBED_FOLDERS = 8  # data sets have numbered .txt files too, and an open may be a round trip to a server


def _head(path: bytes) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(HEAD_BYTES)
    return b""


def _marks_recorder(path: bytes) -> bool:
    if path.endswith(b"/recorder.dat"):
        return _head(path).startswith(b"RECORDER")
    if path.endswith((b"/0.cst", b"/0.itf")):
        return any(os.path.exists(path[:-3] + suffix) for suffix in (b"ts", b"cfg", b"mt"))
    return path.endswith(b"/recorder.mt") or bool(_KILLED.search(path))


def _recorder_files(folder: bytes) -> list[bytes]:
    return [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if _RECORDER_FILE.fullmatch(name)]


def _refuse_other_export(path: bytes) -> None:
    if _OTHER_EXPORT.search(path):
        hint = "name the trace's own folder, or the _text folder of recorder2text"
        raise StagerError(f"{os.fsdecode(path)}: this export of Recorder's cannot be read", hint)


def trace_of_file(path: bytes, head: bytes) -> dict[bytes, Kind]:
    """The file with its kind, if it is a trace. One of Recorder's own files stands for them all."""
    folder, name = os.path.split(path)
    if head.startswith(b"\x1f\x8b"):
        with contextlib.suppress(zlib.error):
            head = zlib.decompressobj(31).decompress(head, HEAD_BYTES)
    if name.endswith(_DFTRACER_SUFFIXES) or _DFTRACER_EVENT.match(head[:512]):
        return {path: "DFTracer"}
    if EXPORTED_LINE.match(head):
        return {path: "Recorder text"}
    if _RECORDER_FILE.fullmatch(name) and any(map(_marks_recorder, members := _recorder_files(folder))):
        return dict.fromkeys(members, "Recorder")
    _refuse_other_export(path)
    return {}


def traces_among(files: Sequence[bytes]) -> tuple[dict[bytes, Kind], int]:
    """Those of a folder's files that make up traces, and how many of the others are exports of them."""
    named = [path for path in files if path.endswith(_SUFFIXES)]
    found: dict[bytes, Kind] = {path: "DFTracer" for path in named if path.endswith(_DFTRACER_SUFFIXES)}
    folders = {
        os.path.dirname(path) for path in named if path.endswith((*_RECORDER_MARKS, b".ts")) and _marks_recorder(path)
    }
    for folder in sorted(folders):
        found |= dict.fromkeys(_recorder_files(folder), "Recorder")
    exports, texts = 0, defaultdict(list)
    for path in named:
        folder, _, name = path.rpartition(b"/")
        if folder.rpartition(b"/")[0] in folders and folder.endswith((b"/_text", b"/_chrome", b"/_parquet")):
            exports += 1
        elif name.endswith(b".txt") and _EXPORTED_NAME.fullmatch(name):
            texts[folder].append(path)
    for place, (folder, paths) in enumerate(texts.items()):
        probed = paths[:2] if place < _PROBED_FOLDERS or folder.endswith(b"/_text") else ()
        if any(EXPORTED_LINE.match(_head(path)) for path in probed):
            found |= dict.fromkeys(paths, "Recorder text")
    if named and not found and len(named) == len(files):
        _refuse_other_export(named[0])
    return found, exports


def read_traces(files: dict[str, Kind]) -> Iterator[Trace]:
    """The files of one kind in one folder are one trace."""
    groups = defaultdict(list)
    for path, kind in files.items():
        groups[os.path.dirname(path), kind].append(path)
    for (folder, kind), paths in groups.items():
        source = paths[0] if len(paths) == 1 and kind != "Recorder" else folder
        try:
            if kind == "DFTracer":
                trace = read_dftracer(source, paths)
            else:
                trace = read_recorder(folder) if kind == "Recorder" else read_recorder_text(source, paths)
        except OSError as error:
            raise StagerError(f"{error.filename or source}: {error.strerror}") from None
        trace.read_from = paths
        yield trace
