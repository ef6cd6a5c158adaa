"""A job's folder on a node and its index, as Python sees them. See `native/index/index.h`."""

import ctypes
import errno
import functools
import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from ctypes import c_char, c_int64, c_uint32, c_uint64

from stager.installation import bundled
from stager.store import bindings
from stager.store.bindings import MAX_ALIASES, NO_ENTRY, PATH_MAX, PINNED, STATE_MASK, AgentStatus, Entry, Head
from stager.util.errors import StagerError

JOB_VARIABLE = "STAGER_JOB"
CHECKS = tuple(check.name.lower() for check in bindings.Check)
FS_COHERENT, FS_FUSE, SCRATCH_ERROR = bindings.FS_COHERENT, bindings.FS_FUSE, bindings.SCRATCH_ERROR
State = bindings.State
AgentState = bindings.AgentState
TierUsage = bindings.Tier
UnservedKind = bindings.UnservedKind
FoundFile = bindings.FoundFile

# Not in `recording`, which loads numpy: these are needed before a job starts.
RECORD_VARIABLE = "STAGER_RECORD"
RECORDING = "recording"  # a folder in the job's
LIVE_SUFFIX = ".rec"
INCOMPLETE_MARK = "incomplete"

INDEX_BYTES_PER_FILE = 220  # beside its path
_AT_FDCWD = -100


@functools.cache
def library() -> ctypes.CDLL:
    path = bundled("libstager.so")
    native = ctypes.CDLL(path)
    if not hasattr(native, "bindings_digest") or c_uint32.in_dll(native, "bindings_digest").value != bindings.DIGEST:
        raise StagerError(f"{path} belongs to another version of stager", "install stager again")
    for name, signature in bindings.SIGNATURES.items():
        function = getattr(native, name)
        function.restype, function.argtypes = signature
    return native


def folder_name(key: str) -> str:
    return f"stager-{os.geteuid()}-{key}"


def live_recording(folder: str) -> str:
    """The file in which the recorder writes on this node."""
    return os.path.join(folder, os.uname().nodename[:63] + LIVE_SUFFIX)


def _changed_words(byte_limit: int) -> int:
    """Once the set of changed files is full, later copies are checked at each open. So it may be small."""
    return min(max(byte_limit // 2048, 512), 2**16)


def empty_index_size(byte_limit: int) -> int:
    return ctypes.sizeof(Head) + 16 * _changed_words(byte_limit)


def manifest_key(manifest: str | os.PathLike[str]) -> str:
    """Names the folder that `stager stage` makes. It goes by contents, so the manifest may be moved."""
    import hashlib

    from stager.store.pack_names import as_tar, manifest_file

    digest = hashlib.sha256()
    if tar := as_tar(manifest):
        digest.update(tar.identity())
    else:
        with open(manifest_file(manifest), "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return f"staged-{digest.hexdigest()[:16]}"


def _joined(names: Iterable[bytes]) -> bytes:
    return b"".join(name + b"\0" for name in names)


def _found(number: int) -> int | None:
    return None if number == NO_ENTRY else number


class Index:
    """Entries are numbered in copy order."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._native = library()
        self._view = bindings.Index()
        self.handle = ctypes.addressof(self._view)
        if error := self._native.index_attach(self.handle, os.fsencode(folder)):
            why = "damaged, or made by another version of stager" if error == errno.EPROTO else os.strerror(error)
            raise StagerError(f"{folder}/index: {why}")
        self.head = Head.from_address(self._view.head)
        self.agent: AgentStatus = self.head.agent
        self.tiers: list[TierUsage] = self.head.tiers[: self.head.tier_count]

    @staticmethod
    def create(folder: str, check: str, tiers: Sequence[TierUsage]) -> None:
        changed_words = _changed_words(tiers[0].byte_limit)
        file, packed = f"{folder}/index", (TierUsage * len(tiers))(*tiers)
        if error := library().index_create(os.fsencode(file), CHECKS.index(check), changed_words, packed, len(tiers)):
            raise OSError(error, os.strerror(error), file)

    def publish(
        self,
        names: bytearray,
        size_hints: "array[int]",
        aliases: Iterable[tuple[bytes, bytes]],
        immutable: Iterable[bytes] = (),
        spare: tuple[int, int] = (0, 0),
    ) -> None:
        """`names` are the paths, each ended by NUL; a size hint is -1 where none is known; `immutable` are prefixes.

        `spare` is space for `append`: so many entries, and so many bytes of their paths.
        """
        pairs = list(aliases)[:MAX_ALIASES]
        names += b"".join(b"%s\0%s\0" % pair for pair in pairs)
        self._add(self._native.index_publish, names, size_hints, len(pairs), _joined(immutable), *spare)

    def append(self, names: bytearray, size_hints: "array[int]", immutable: Iterable[bytes] = ()) -> bool:
        """Paths that the table already holds are passed over. False if its spare space ran out."""
        return self._add(self._native.index_append, names, size_hints, _joined(immutable))

    def _add(self, add: Callable[..., int], names: bytearray, size_hints: "array[int]", *more: object) -> bool:
        text, hints = (c_char * len(names)).from_buffer(names), size_hints.buffer_info()[0]
        error = add(self.handle, text, len(names), hints, len(size_hints), *more)
        if error == errno.EDQUOT:
            raise StagerError(f"the space in {self.folder} does not hold even the list of files", "raise the budget")
        if error not in (0, errno.ENOBUFS):
            raise OSError(error, os.strerror(error), f"{self.folder}/index")
        return not error

    def complete(self) -> None:
        self._native.index_complete(self.handle)

    def trust_devices(self, devices: Sequence[int]) -> None:
        """On these, a plain stat shows what other nodes have written."""
        self._native.index_trust_devices(self.handle, (c_uint64 * len(devices))(*devices), len(devices))

    def to_follow(self) -> Iterator[int]:
        """The entries whose copies are open, and are due for a check or a refresh."""
        number = -1
        while (number := self._native.index_next_to_follow(self.handle, number + 1)) != NO_ENTRY:
            yield number

    def follow(self, number: int) -> None:
        self._native.index_follow(self.handle, number)

    def check_of(self, number: int) -> str:
        return CHECKS[int(self.entries[number].check)]

    def agent_state(self) -> bindings.AgentState:
        """A source that has stopped answering may come back, so that state is not stored either."""
        state = AgentState.DEGRADED if self.agent.stalled else AgentState(self.agent.state)
        is_idle = state == AgentState.COPYING and self.agent.settled_generation == self.head.generation
        return AgentState.IDLE if is_idle else state

    def has_table(self) -> bool:
        return bool(self._native.index_has_table(self.handle))

    @functools.cached_property
    def entries(self) -> "ctypes.Array[Entry]":
        """Only once the table is there, and only below `head.entry_count`."""
        return (Entry * int(self.head.entry_capacity)).from_address(self._native.index_entry(self.handle, 0))

    def state(self, number: int) -> int:
        return int(self.entries[number].status & STATE_MASK)

    def is_pinned(self, number: int) -> bool:
        return bool(self.entries[number].status & PINNED)

    def source_path(self, number: int) -> bytes:
        return bytes(self._native.index_source_path(self.handle, number))

    def find(self, path: bytes) -> int | None:
        return None if b"\0" in path else _found(self._native.index_find(self.handle, _AT_FDCWD, path))

    def find_file(self, path: bytes, descriptor: int = -1) -> FoundFile | None:
        """Goes by the inode, and so by any name. Without the descriptor that opening it gave, the path is looked up."""
        found = FoundFile()
        number = self._native.index_find_file(self.handle, descriptor, _AT_FDCWD, path, 0, ctypes.addressof(found))
        return None if number == NO_ENTRY else found

    def expects_other_name(self, path: bytes) -> bool:
        return bool(self._native.index_expects_other_name(path))

    def open_found(self, found: FoundFile, flags: int) -> int | None:
        descriptor = self._native.index_open_found(self.handle, ctypes.addressof(found), flags)
        self._native.index_count(self.handle, found.id, descriptor >= 0)
        return None if descriptor < 0 else descriptor

    def pin_found(self, found: FoundFile, path: bytes) -> bytes | None:
        copy = ctypes.create_string_buffer(PATH_MAX)
        return copy.value if self._native.index_pin_found(self.handle, ctypes.addressof(found), path, copy) else None

    def find_url(self, url: bytes) -> int | None:
        return None if b"\0" in url else _found(self._native.index_find_planned(self.handle, url))

    def has_objects(self) -> bool:
        return bool(self._native.index_has_objects(self.handle))

    def object_seen(self, number: int, status: int, generation: int, size: int, tag: int) -> None:
        self._native.index_object_seen(self.handle, number, status, generation, size, tag)

    def object_changes(self, url: bytes) -> None:
        self._native.index_object_changes(self.handle, url)

    def key(self, path: bytes) -> tuple[int, int]:
        """A number that stands for the path, and how often the job has opened the file."""
        opens = c_uint32()
        return self._native.index_key(self.handle, path, ctypes.byref(opens)), opens.value

    def find_key(self, key: int) -> int | None:
        return _found(self._native.index_find_key(self.handle, key))

    def open(self, number: int, flags: int) -> int | None:
        descriptor = self._native.index_open(self.handle, number, flags)
        return None if descriptor < 0 else descriptor

    def pin(self, number: int) -> bytes | None:
        path = ctypes.create_string_buffer(PATH_MAX)
        return path.value if self._native.index_pin(self.handle, number, path) else None

    def count_miss(self, number: int) -> None:
        self._native.index_count(self.handle, number, False)

    def note_unmatched_open(self, path: bytes) -> None:
        """Until the table is complete, any file may yet turn out planned."""
        if not self.head.is_complete:
            self._native.index_note_early_open(self.handle, _AT_FDCWD, path)

    def evict(self, number: int) -> bool:
        return bool(self._native.index_evict(self.handle, number))

    def file_changes(self, status: os.stat_result) -> None:
        self._native.index_file_changes(self.handle, status.st_dev, status.st_ino, True)

    def note_program(self, name: str, search_path: str) -> None:
        """For a program that is started by a process without the preload library."""
        self._native.index_note_program(self.handle, os.fsencode(name), os.fsencode(search_path), True)

    def begin_step(self) -> None:
        self._native.index_begin_step(self.handle)

    def recover(self) -> None:
        self._native.index_recover(self.handle)

    def tally(self) -> dict[State, int]:
        counts = (c_int64 * len(State))()
        if self.has_table():
            self._native.index_tally(self.handle, counts)
        return dict(zip(State, counts, strict=True))
