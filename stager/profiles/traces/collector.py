"""Takes a parser's calls, finds each one's file, and keeps them in a temporary file."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Hashable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from stager.profiles.table import Integers
from stager.profiles.traces.calls import LAYER_OF, MISSING, OPERATION_OF, Layer, Operation, is_among
from stager.util.limits import MAX_FILES, refuse_over
from stager.util.units import count

CHUNK_ROWS = 1 << 16
BLOCK_BYTES = 1 << 20  # of a file, read at a time. It also bounds a line or a record.
MAX_CALLS = 1 << 32
MAX_RENAMES = 5_000_000
MAX_NUMBER = 1 << 53  # a larger offset is damage
MAX_BYTES = 1 << 44  # likewise, for one call

# What a parser gives, with MISSING where a call has none:
#   process, function, start, end, bytes, depth     as in `Calls`
#   name      the file's name, as a number of the parser's choosing
#   handle    the descriptor used. If an earlier call returned it, that call's name replaces this one's.
#   result    the handle that an open or a dup returned, or the new name of a rename
#   offset    only if the call names one
#   flags     open's flags, or lseek's whence
Parsed = dict[str, NDArray[Any]]
Key = TypeVar("Key", bound=Hashable)


class Damage(Exception):
    """Says which of a trace's files is damaged, and how. What came before it still counts."""

    @classmethod
    def of_lines(cls, path: str, lines: int) -> "Damage":
        return cls(f"{os.path.basename(path)} has {count(lines, 'damaged or cut-off line')}")


class Numbering(dict[Key, int], Generic[Key]):
    """Gives each new key the next number."""

    def __missing__(self, key: Key) -> int:
        self[key] = number = len(self)
        return number

    def of(self, keys: Any) -> Integers:
        return np.fromiter(map(self.__getitem__, keys), np.int64, len(keys))


def take(columns: Parsed, rows: Any) -> Parsed:
    return {name: column[rows] for name, column in columns.items()}


def open_flags(mode: str) -> int:
    """What fopen's mode means to open."""
    access = os.O_RDWR if "+" in mode else os.O_RDONLY if mode.startswith("r") else os.O_WRONLY
    return access | os.O_APPEND * mode.startswith("a")


class Collector:
    def __init__(self, source: str, tracer: str) -> None:
        self.source, self.tracer = source, tracer
        self.rows = 0
        self.first, self.last = np.inf, -np.inf
        self.renames: list[tuple[float, int, int]] = []  # when, the old name and the new
        self.last_open = np.zeros(0)  # by name; -inf for none, and NaN for a name that no call has
        self.viewed: set[int] = set()  # the names with an MPI file view
        self._repeated: dict[int, set[int]] = {Operation.OPEN: set(), Operation.CLOSE: set()}
        self._last_edge = np.zeros(0, np.int64)  # by name: who last opened or closed it, and which of the two
        self.unnamed = 0  # reads and writes of files that the trace does not name
        self._handles: dict[tuple[int, int], int] = {}
        self._last_opened: dict[tuple[int, int], int] = {}
        self._pending: list[Parsed] = []
        self._pending_rows = 0
        self._ends = [0]
        self._file = tempfile.TemporaryFile(prefix="stager-trace-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, calls: Parsed) -> None:
        """Calls whose function is MISSING only count towards the trace's length."""
        self.rows += len(calls["start"])
        refuse_over(self.source, self.rows, MAX_CALLS, "calls")
        timed = (abs(calls["start"]) < 2**32) & (abs(calls["end"]) < 2**32)
        self.first = calls["start"].min(initial=self.first, where=timed)
        self.last = calls["end"].max(initial=self.last, where=timed)
        wanted = timed & (calls["function"] >= 0)
        self._pending.append(calls if wanted.all() else take(calls, wanted))
        self._pending_rows += int(wanted.sum()) + 1
        if self._pending_rows >= CHUNK_ROWS // 2:
            self.flush()

    def flush(self) -> None:
        pending, self._pending, self._pending_rows = self._pending, [], 0
        if not pending:
            return
        calls = {name: np.concatenate([each[name] for each in pending]) for name in pending[0]}
        operations = OPERATION_OF[calls["function"]]
        self._follow_handles(calls, operations)
        self._name_outer_calls(calls, operations)
        named = calls["name"] >= 0
        moves_data = is_among(operations, Operation.READ, Operation.WRITE)
        self.unnamed += int((~named & moves_data & ~np.isin(calls["handle"], (0, 1, 2))).sum())
        if not (named := named & (operations != Operation.DUP)).all():
            calls, operations = take(calls, named), operations[named]
        if len(operations):
            self._note_names(calls, operations)
            self._note_descriptors(calls, operations)
            del calls["handle"], calls["result"]
            self._file.write(pickle.dumps({name: _narrow(column) for name, column in calls.items()}, protocol=5))
            self._file.flush()
            self._ends.append(self._file.tell())

    def chunks(self) -> Iterator[Parsed]:
        for start, end in zip(self._ends, self._ends[1:], strict=False):
            stored = pickle.loads(os.pread(self._file.fileno(), end - start, start))
            yield {name: each.astype(np.int64) if each.dtype.kind == "i" else each for name, each in stored.items()}

    @property
    def held_twice(self) -> set[int]:
        """The names that a process had open twice at once. Two opens in a row are no proof: the first may fail."""
        return self._repeated[Operation.OPEN] & self._repeated[Operation.CLOSE]

    def _note_descriptors(self, calls: Parsed, operations: Integers) -> None:
        rows = np.flatnonzero(is_among(operations, Operation.OPEN, Operation.CLOSE))
        rows = rows[LAYER_OF[calls["function"][rows]] <= Layer.STDIO]
        rows = rows[np.argsort(calls["name"][rows], kind="stable")]
        names, edges = calls["name"][rows], calls["process"][rows] * len(Operation) + operations[rows]
        if lacking := len(self.last_open) - len(self._last_edge):
            self._last_edge = np.append(self._last_edge, np.full(lacking, MISSING))
        before = np.where(np.diff(names, prepend=-1), self._last_edge[names], np.roll(edges, 1))
        lasts = np.diff(names, append=-1) != 0
        self._last_edge[names[lasts]] = edges[lasts]
        for operation, repeated in self._repeated.items():
            repeated.update(names[(edges == before) & (operations[rows] == operation)].tolist())

    def _follow_handles(self, calls: Parsed, operations: Integers) -> None:
        returned = np.where(is_among(operations, Operation.OPEN, Operation.DUP), calls["result"], MISSING)
        rows = np.flatnonzero((calls["handle"] >= 0) | (returned >= 0))
        columns = (calls["process"], calls["handle"], calls["name"], returned, operations == Operation.CLOSE)
        names, known = [], self._handles
        for process, handle, name, new, closes in zip(*(each[rows].tolist() for each in columns), strict=True):
            name = known.pop((process, handle), name) if closes else known.get((process, handle), name)
            if new >= 0:
                known[process, new] = name
            names.append(name)
        calls["name"][rows] = names

    def _name_outer_calls(self, calls: Parsed, operations: Integers) -> None:
        """HDF5's identifiers are results, which no trace has. The file is that of a call inside, or the last opened."""
        layers, names = LAYER_OF[calls["function"]], calls["name"]
        outer = np.flatnonzero((layers > Layer.STDIO) & ((names < 0) | (operations == Operation.OPEN)))
        if not len(outer):
            return
        # NumPy orders complex numbers by their real part first.
        moments = calls["process"] + 1j * calls["start"]
        inner = np.flatnonzero((names >= 0) & is_among(operations, Operation.READ, Operation.WRITE, Operation.SYNC))
        if len(inner := inner[np.argsort(moments[inner], kind="stable")]):
            after = inner[np.minimum(np.searchsorted(moments[inner], moments[outer]), len(inner) - 1)]
            inside = (moments[after] >= moments[outer]) & (calls["process"][after] == calls["process"][outer])
            inside &= (calls["end"][after] <= calls["end"][outer]) & (names[outer] < 0)
            names[outer[inside]] = names[after[inside]]
        for row, process, layer in zip(outer, calls["process"][outer].tolist(), layers[outer].tolist(), strict=True):
            if names[row] < 0:
                names[row] = self._last_opened.get((process, layer), MISSING)
            elif operations[row] == Operation.OPEN:
                self._last_opened[process, layer] = int(names[row])

    def _note_names(self, calls: Parsed, operations: Integers) -> None:
        names = calls["name"]
        if (needed := int(names.max()) + 1) > len(self.last_open):
            refuse_over(self.source, needed, MAX_FILES, "files")
            self.last_open = np.append(self.last_open, np.full(needed * 9 // 8 - len(self.last_open), np.nan))
        np.fmax.at(self.last_open, names, np.where(operations == Operation.OPEN, calls["start"], -np.inf))
        self.viewed.update(names[operations == Operation.SET_VIEW].tolist())
        rows = (operations == Operation.RENAME) & (calls["result"] >= 0)
        self.renames += zip(*(calls[name][rows].tolist() for name in ("start", "name", "result")), strict=True)
        refuse_over(self.source, len(self.renames), MAX_RENAMES, "renames")


def _narrow(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind != "i":
        return column
    return column.astype(np.min_scalar_type(min(int(column.min()), -int(column.max()) - 1, -1)))
