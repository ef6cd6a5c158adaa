"""From the names in a trace to files: undoes the tracer's respelling, and follows renames."""

import bisect
import functools
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from stager.profiles.table import Floats, Integers
from stager.profiles.traces.calls import MISSING
from stager.profiles.traces.collector import MAX_RENAMES, Collector, Numbering
from stager.sources.local import stat_files
from stager.util.limits import MAX_LINE, refuse_over
from stager.util.paths import working_folder
from stager.util.units import count

_PATH_MAX = 4096


def anchor(names: Sequence[bytes], source: str) -> tuple[list[bytes], str]:
    """Normalises the names, and finds where relative ones start. Also gives a warning if that is a guess."""
    names = [name if len(name) <= MAX_LINE and b"\0" not in name else b"" for name in names]
    relative = [name for name in names if name and not name.startswith(b"/")]
    start, warning = b"", ""
    sample = [os.path.normpath(name) for name in relative[:: len(relative) // 50 + 1] if name.strip(b"./")]
    # Recorder 2.2 leaves a name relative only while no such file exists, so the trace may have it in full too.
    endings = tuple(b"/" + name for name in sample)
    ending = (name for name in names if name.endswith(endings) and name.startswith(b"/")) if sample else ()
    votes = Counter(name.removesuffix(each) or b"/" for name in ending for each in endings if name.endswith(each))
    if len(best := votes.most_common(2)) == 1 or (best and best[0][1] > best[1][1]):
        start = best[0][0]
    elif relative:
        home = os.fsencode(source if os.path.isdir(source) else os.path.dirname(source))
        folders = (os.fsencode(working_folder()), home, os.path.dirname(home))
        hits = {folder: sum(os.path.isfile(os.path.join(folder, name)) for name in sample) for folder in folders}
        start = max(hits, key=hits.__getitem__) if any(hits.values()) else b""
    if relative and not (start and votes[start] >= len(sample)):
        warning = f"the trace lacks the working folder for {count(len(relative), 'relative name')}, "
        warning += f"so {os.fsdecode(start)} is assumed" if start else f"such as {os.fsdecode(relative[0][:200])}"
    return [name and os.path.normpath(os.path.join(start, name)) for name in names], warning


def respell(names: Sequence[bytes], lost: bytes, shown: bytes) -> list[bytes]:
    """A tracer writes `shown` for each character of `lost`. A name of no file becomes the one that fits."""
    table = bytes.maketrans(lost, shown * len(lost))

    @functools.cache
    def entries(folder: bytes) -> dict[bytes, bytes]:
        try:
            listed = os.listdir(folder)
        except OSError:
            return {}
        found: dict[bytes, bytes] = {}
        for entry in listed:
            if (written := entry.translate(table)) != entry:
                found[written] = written if written in found else entry
        return found | {entry: entry for entry in listed if entry in found}

    def walk(name: bytes) -> bytes:
        path = b""
        for part in name.split(b"/")[1:]:
            path += b"/" + (entries(path or b"/").get(part, part) if shown in part else part)
        return path

    folder = functools.cache(walk)
    doubtful = [name for name in names if shown in name and name.startswith(b"/")]
    right = {}
    for name, mode in zip(doubtful, stat_files(doubtful)["mode"].tolist(), strict=True):
        if not mode:
            parent, _, last = name.rpartition(b"/")
            right[name] = folder(parent) + b"/" + entries(folder(parent) or b"/").get(last, last)
    return [right.get(name, name) for name in names]


class Renames:
    """Which file a name stood for at a given moment. A file goes by the last name that it had."""

    def __init__(self, collector: Collector, names: Sequence[bytes]) -> None:
        """An empty name stands for one that is not known."""
        numbers = Numbering[bytes]()
        numbers[b""]
        last_open = np.full(len(names), np.nan)
        last_open[: len(collector.last_open)] = collector.last_open[: len(names)]
        used = ~np.isnan(last_open)
        used[[new for _, _, new in collector.renames]] = True
        self._files = numbers.of([name if is_used else b"" for name, is_used in zip(names, used, strict=True)]) - 1
        opened = np.full(len(numbers), -np.inf)
        np.fmax.at(opened, self._files + 1, last_open)

        moves: dict[bytes, list[tuple[float, bytes]]] = defaultdict(list)
        for moment, old, new in sorted(collector.renames):
            if names[old] and names[new]:
                moves[names[old]].append((moment, names[new]))
        follower = _Follower(collector.source, moves)
        spans = []  # a name, until when it stood for a file, and that file
        for name, number in list(numbers.items()) if moves else ():
            moments = sorted(moment for moved in follower.moved(name) for moment, _ in moves[moved])
            for moment in moments:
                # Calls on a descriptor keep the old name. So the name is another file's only once it is opened again.
                last = moment == moments[-1] and opened[number] <= moment
                spans.append((number - 1, np.inf if last else moment, numbers[follower.follow(name, moment)] - 1))
        self.paths = list(numbers)[1:]
        self._until = np.array([*(complex(name, until) for name, until, _ in spans), np.inf])
        self._became = np.array([*(file for _, _, file in spans), MISSING])

    def files(self, names: Integers, moments: Floats | float) -> Integers:
        files = self._files[names]
        if len(self._until) == 1:
            return files
        spans = np.searchsorted(self._until, files + 1j * moments)  # by the real part first
        return np.where(self._until.real[spans] == files, self._became[spans], files)


class _Follower:
    def __init__(self, source: str, moves: dict[bytes, list[tuple[float, bytes]]]) -> None:
        self._source, self._moves = source, moves
        self._ends: dict[tuple[bytes, float], bytes] = {}

    def moved(self, path: bytes) -> Iterator[bytes]:
        """Those of the path and its folders that were ever renamed."""
        while path:
            if path in self._moves:
                yield path
            path = path.rpartition(b"/")[0]

    def follow(self, path: bytes, moment: float) -> bytes:
        """Where the file ended that lay at `path` just before `moment`."""
        walked = []
        while (path, moment) not in self._ends:
            walked.append((path, moment))
            refuse_over(self._source, len(self._ends) + len(walked), MAX_RENAMES, "renames")
            coming = [
                (*moves[place], old)
                for old in self.moved(path)
                if (place := bisect.bisect_left(moves := self._moves[old], (moment, b""))) < len(moves)
            ]
            if not coming or len(path) > _PATH_MAX:
                self._ends[path, moment] = path
                break
            when, new, old = min(coming)
            path, moment = new + path[len(old) :], float(np.nextafter(when, np.inf))
        self._ends.update(dict.fromkeys(walked, end := self._ends[path, moment]))
        return end
