"""A job's folder on a node and its index, as Python sees them. The work is done by `native/`; see index.h."""

import ctypes
import enum
import errno
import functools
import os
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ctypes import c_bool, c_char, c_char_p, c_int, c_int64, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from stager.installation import bundled
from stager.settings.config import MAX_TIERS
from stager.util.errors import StagerError

JOB_VARIABLE = "STAGER_JOB"
MAX_ALIASES = 32
FS_COHERENT, FS_FUSE = 4, 16
CHECKS = ("step", "open", "never")
SCRATCH_ERROR = 0x8000  # set in an entry's `error` if scratch failed, and not the source

# Not in `recording`, which loads numpy: these are needed before a job starts.
RECORD_VARIABLE = "STAGER_RECORD"
RECORDING = "recording"  # a folder in the job's
LIVE_SUFFIX = ".rec"
INCOMPLETE_MARK = "incomplete"

_NO_ENTRY = 2**32 - 1
_AT_FDCWD = -100
_PATH_MAX = 4096
_STATE_MASK = 0x0F
_PINNED = 0x10


class State(enum.IntEnum):
    PLANNED = 0
    COPYING = 1
    READY = 2
    REMOVING = 3
    INVALIDATED = 4
    CHANGED = 5
    MISSING = 6
    FAILED = 7
    NO_SPACE = 8
    IRREGULAR = 9
    LOST = 10
    TOO_LARGE = 11
    UNSETTLED = 12
    LOCKED = 13


class Attributes(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("device", "inode")),
        *((name, c_int64) for name in ("size", "blocks", "atime_ns", "mtime_ns", "ctime_ns", "btime_ns")),
        *((name, c_uint32) for name in ("mode", "uid", "gid", "links", "block_size", "is_symlink")),
    )


class Entry(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("status", "checked", "opens")),
        *((name, c_uint16) for name in ("error", "tier")),
        ("path", c_uint64),
        *((name, c_int64) for name in ("charged", "due_ns")),
        *((name, c_uint64) for name in ("refreshed", "birth", "copy_inode")),
        ("refreshes", c_uint32),
        ("read_day", c_uint16),
        *((name, ctypes.c_uint8) for name in ("check", "file_system")),
        ("source", Attributes),
    )


class TierUsage(ctypes.Structure):
    _fields_ = (
        ("folder", c_char * 1024),
        ("device", c_uint64),
        *((name, c_int64) for name in ("block_size", "byte_limit", "inode_limit", "bytes", "inodes", "hits")),
    )


class AgentStatus(ctypes.Structure):
    """What the agent tells those who wait for it or sum up after it."""

    _fields_ = (
        ("heartbeat", c_int64),
        ("settled_generation", c_int64),  # in this generation the copier can do no more
        ("gave_up", c_int64),
        ("hurry_until", c_int64),  # the job is waiting, so there is nothing to yield to
        ("planned_files", c_int64),
        ("planned_bytes", c_int64),  # 0 if some sizes are unknown
        ("size_limit", c_int64),
        ("serial_source_ms", c_int64),  # time spent backing off, by cause
        ("busy_cores_ms", c_int64),
        ("evicted_files", c_int64),
        ("progress", c_int64),  # grows while the source answers
        ("messages_taken", c_int64),
        ("stalled", c_int64),  # the source has stopped answering
        ("trouble_told", c_int64),
        ("spare", c_int64 * 10),
    )


class Head(ctypes.Structure):
    _fields_ = (
        ("magic", c_char * 8),
        *((name, c_uint32) for name in ("version", "check", "tier_count", "alias_count")),
        *((name, c_uint64) for name in ("entry_count", "names_size", "changed_words", "size")),
        *((name, c_uint32) for name in ("generation", "folder_moves", "rewrites", "processes")),
        ("hits", c_int64),
        ("misses", c_int64 * len(State)),
        *((name, c_int64) for name in ("early_opens", "ready_files", "ready_bytes", "copied_files", "copied_bytes")),
        *((name, c_uint32) for name in ("regions", "regions_begun")),
        ("recording_limit", c_int64),
        *((name, c_int64) for name in ("from_pack", "from_cache", "outdated_members", "job_changes", "patience")),
        ("awaited_until", c_int64),
        ("awaited_folder", c_char * 256),
        *((name, c_int64) for name in ("check_ns", "slow_checks")),
        *((name, c_uint32) for name in ("slowly_checked", "moved_generation")),
        ("agent", AgentStatus),
        ("tiers", TierUsage * MAX_TIERS),
    )


class _View(ctypes.Structure):
    _fields_ = (("head", c_void_p), ("whole", c_void_p), ("head_size", ctypes.c_size_t), ("file", c_char * _PATH_MAX))


Signatures = Mapping[str, tuple[Any, ...]]  # a C function's result, and then its arguments

_SIGNATURES: Signatures = {
    "index_layout": (c_uint64,),
    "index_create": (c_int, c_char_p, c_int, c_uint64, c_void_p, c_uint32),
    "index_attach": (c_int, c_void_p, c_char_p),
    "index_publish": (c_int, c_void_p, c_void_p, c_uint64, c_void_p, c_uint32, c_uint32, c_char_p),
    "index_trust_devices": (None, c_void_p, c_void_p, c_uint32),
    "index_next_to_follow": (c_uint32, c_void_p, c_uint32),
    "index_follow": (None, c_void_p, c_uint32),
    "index_has_table": (c_bool, c_void_p),
    "index_find": (c_uint32, c_void_p, c_int, c_char_p),
    "index_find_planned": (c_uint32, c_void_p, c_char_p),
    "index_key": (c_uint64, c_void_p, c_char_p, c_void_p),
    "index_find_key": (c_uint32, c_void_p, c_uint64),
    "index_entry": (c_void_p, c_void_p, c_uint32),
    "index_source_path": (c_char_p, c_void_p, c_uint32),
    "index_open": (c_int, c_void_p, c_uint32, c_int),
    "index_pin": (c_bool, c_void_p, c_uint32, c_char_p),
    "index_note_early_open": (None, c_void_p, c_int, c_char_p),
    "index_count": (None, c_void_p, c_uint32, c_bool),
    "index_evict": (c_bool, c_void_p, c_uint32),
    "index_file_changes": (None, c_void_p, c_uint64, c_uint64, c_bool),
    "index_has_objects": (c_bool, c_void_p),
    "index_object_seen": (None, c_void_p, c_uint32, c_uint32, c_uint32, c_int64, c_int64),
    "index_object_changes": (None, c_void_p, c_char_p),
    "index_begin_step": (None, c_void_p),
    "index_recover": (None, c_void_p),
    "index_tally": (None, c_void_p, c_void_p),
}


def declare(native: ctypes.CDLL, signatures: Signatures) -> ctypes.CDLL:
    for name, (result, *arguments) in signatures.items():
        function = getattr(native, name)
        function.restype, function.argtypes = result, arguments
    return native


@functools.cache
def library() -> ctypes.CDLL:
    path = bundled("libstager.so")
    native = declare(ctypes.CDLL(path), _SIGNATURES)
    if native.index_layout() != ctypes.sizeof(Head) << 32 | ctypes.sizeof(Entry) << 16 | ctypes.sizeof(_View):
        raise StagerError(f"{path} belongs to another version of stager", "install stager again")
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


class Index:
    """Entries are numbered in copy order."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._native = library()
        self._view = _View()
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
        file, rooms = f"{folder}/index", (TierUsage * len(tiers))(*tiers)
        if error := library().index_create(os.fsencode(file), CHECKS.index(check), changed_words, rooms, len(tiers)):
            raise OSError(error, os.strerror(error), file)

    def publish(
        self,
        names: bytearray,
        size_hints: "array[int]",
        aliases: Iterable[tuple[bytes, bytes]],
        immutable: Iterable[bytes] = (),
    ) -> None:
        """`names` are the paths, each ended by NUL; a size hint is -1 where none is known; `immutable` are prefixes."""
        pairs = list(aliases)[:MAX_ALIASES]
        names += b"".join(b"%s\0%s\0" % pair for pair in pairs)
        text, hints = (c_char * len(names)).from_buffer(names), size_hints.buffer_info()[0]
        prefixes = b"".join(prefix + b"\0" for prefix in immutable)
        error = self._native.index_publish(self.handle, text, len(names), hints, len(size_hints), len(pairs), prefixes)
        if error == errno.EDQUOT:
            raise StagerError(f"the room in {self.folder} does not hold even the list of files", "raise the budget")
        if error:
            raise OSError(error, os.strerror(error), f"{self.folder}/index")

    def trust_devices(self, devices: Sequence[int]) -> None:
        """On these, a plain stat shows what other nodes have written."""
        self._native.index_trust_devices(self.handle, (c_uint64 * len(devices))(*devices), len(devices))

    def to_follow(self) -> Iterator[int]:
        """The entries whose copies are open, and are due for a check or a refresh."""
        number = -1
        while (number := self._native.index_next_to_follow(self.handle, number + 1)) != _NO_ENTRY:
            yield number

    def follow(self, number: int) -> None:
        self._native.index_follow(self.handle, number)

    def check_of(self, number: int) -> str:
        return CHECKS[int(self.entries[number].check)]

    def has_table(self) -> bool:
        return bool(self._native.index_has_table(self.handle))

    @functools.cached_property
    def entries(self) -> "ctypes.Array[Entry]":
        """Only once the table is there."""
        return (Entry * int(self.head.entry_count)).from_address(self._native.index_entry(self.handle, 0))

    def state(self, number: int) -> int:
        return int(self.entries[number].status & _STATE_MASK)

    def is_pinned(self, number: int) -> bool:
        return bool(self.entries[number].status & _PINNED)

    def source_path(self, number: int) -> bytes:
        return bytes(self._native.index_source_path(self.handle, number))

    def find(self, path: bytes) -> int | None:
        if b"\0" in path:
            return None
        number = self._native.index_find(self.handle, _AT_FDCWD, path)
        return None if number == _NO_ENTRY else number

    def find_url(self, url: bytes) -> int | None:
        number = _NO_ENTRY if b"\0" in url else self._native.index_find_planned(self.handle, url)
        return None if number == _NO_ENTRY else number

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
        number = self._native.index_find_key(self.handle, key)
        return None if number == _NO_ENTRY else number

    def open(self, number: int, flags: int) -> int | None:
        descriptor = self._native.index_open(self.handle, number, flags)
        return None if descriptor < 0 else descriptor

    def pin(self, number: int) -> bytes | None:
        path = ctypes.create_string_buffer(_PATH_MAX)
        return path.value if self._native.index_pin(self.handle, number, path) else None

    def count_miss(self, number: int) -> None:
        self._native.index_count(self.handle, number, False)

    def note_unmatched_open(self, path: bytes) -> None:
        """Before the table is there, any file may yet turn out planned."""
        if not self.head.size:
            self._native.index_note_early_open(self.handle, _AT_FDCWD, path)

    def evict(self, number: int) -> bool:
        return bool(self._native.index_evict(self.handle, number))

    def file_changes(self, status: os.stat_result) -> None:
        self._native.index_file_changes(self.handle, status.st_dev, status.st_ino, True)

    def begin_step(self) -> None:
        self._native.index_begin_step(self.handle)

    def recover(self) -> None:
        self._native.index_recover(self.handle)

    def tally(self) -> dict[State, int]:
        counts = (c_int64 * len(State))()
        if self.has_table():
            self._native.index_tally(self.handle, counts)
        return dict(zip(State, counts, strict=True))
