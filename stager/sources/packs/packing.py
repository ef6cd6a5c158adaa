"""`stager pack`: a manifest's files as tar shards. A later run writes only what is missing, outdated or damaged."""

import contextlib
import fcntl
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field

from stager.sources.packs import read_plan
from stager.sources.packs.index import INDEX, PackIndex, shard_name, writing_part
from stager.sources.packs.last_copies import LastCopies, shard_numbers
from stager.sources.packs.shards import CHANGED, Source, Surveyor, is_intact, is_same_file, write_shard
from stager.store.bindings import PACKED
from stager.store.manifest import Entry, write_manifest
from stager.store.pack_names import PACK_MANIFEST
from stager.util.audience import EVERYONE, narrowest, restrict
from stager.util.errors import NewerFormatError, StagerError, say
from stager.util.paths import common_folder

MARK = ".stager-pack"  # a folder, with each shard's own index
_AUDIENCES = f"{MARK}/audiences"
SHARD_BYTES = 256 * 2**20
_FEWEST_FILES = 256  # unless they make the shard this many times as large:
_LARGEST_FACTOR = 16
_MOST_FILES = 100_000
_THREADS = 32


@dataclass
class Outcome:
    files: int = 0
    bytes: int = 0
    shards: int = 0
    shards_written: int = 0
    failures: list[str] = field(default_factory=list)


@contextlib.contextmanager
def _claimed(folder: str) -> Iterator[None]:
    os.makedirs(folder, exist_ok=True)
    if (names := os.listdir(folder)) and MARK not in names:
        raise StagerError(f"{folder} is not empty, and not a pack", "give -o a new folder")
    _load(f"{folder}/{INDEX}")  # only to refuse a newer pack
    os.makedirs(f"{folder}/{MARK}", exist_ok=True)
    with open(f"{folder}/{MARK}/lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StagerError(f"{folder}: another `stager pack` is writing it") from None
        except OSError:  # Lustre can be mounted without locks
            pass
        yield


def _load(path: str) -> PackIndex | None:
    try:
        return PackIndex.load(path)
    except NewerFormatError:
        raise
    except (StagerError, OSError):
        return None


def _survey(paths: Sequence[bytes], threads: Executor) -> Iterator[Source]:
    surveyor = Surveyor(common_folder(paths))
    for start in range(0, len(paths), 1024):
        yield from threads.map(surveyor, paths[start : start + 1024])


def _fill(sources: Iterator[Source]) -> list[Source]:
    chosen, size = [], 0
    for source in sources:
        chosen.append(source)
        size += min(source.member.size, max(source.member.blocks, 1) * 512)
        if size >= SHARD_BYTES * (1 if len(chosen) >= _FEWEST_FILES else _LARGEST_FACTOR) or len(chosen) == _MOST_FILES:
            break
    return chosen


def _reuse(old: PackIndex, sources: Sequence[Source], shard: str) -> PackIndex | None:
    """The shard's index with today's folder stamps, if the shard is still right."""
    index = PackIndex(old.shard_sizes)
    for member, source in zip(old, sources, strict=False):
        if member.path_checksum != source.member.path_checksum or not is_same_file(member, source.member):
            return None
        index.add(member._replace(folder_stamp=source.member.folder_stamp), old.extents_of(member))
    return index if len(old) == len(sources) and is_intact(shard, old) else None


def _remove_shards_from(folder: str, first: int) -> None:
    for place in (folder, f"{folder}/{MARK}"):
        for name in os.listdir(place):
            if (match := re.fullmatch(r"shard-(\d+)\.tar(\.part)?", name)) and (match[2] or int(match[1]) >= first):
                os.unlink(f"{place}/{name}")


def _earlier_audiences(folder: str) -> list[int]:
    """Who could read each shard's files at the last run. While that holds, a wider mode is the owner's own choice."""
    try:
        with open(f"{folder}/{_AUDIENCES}") as file:
            return list(map(int, file))
    except (OSError, ValueError):
        return []


def _modes(folder: str) -> dict[str, int]:
    return {entry.name: entry.stat().st_mode for entry in os.scandir(folder) if entry.is_file()}


def make_pack(manifest: str, folder: str, progress: Callable[[int, int], None]) -> Outcome:
    paths = list(dict.fromkeys(entry.path for entry in read_plan(manifest, say)))
    whole, outcome, finished = PackIndex(), Outcome(), itertools.count(1)

    def done(source: Source, problem: str) -> None:
        if problem not in ("", CHANGED):
            last_copies.refuse_to_lose(source.path, problem)
        if problem:
            outcome.failures.append(f"{os.fsdecode(source.path)}: {problem}")
        progress(next(finished), len(paths))

    with _claimed(folder), ThreadPoolExecutor(_THREADS) as threads:
        last_copies = LastCopies(folder, paths, threads)
        earlier, audiences, modes = _earlier_audiences(folder), [], _modes(folder)
        remaining = _survey(paths, threads)
        for number in itertools.count():
            shard, record = f"{folder}/{shard_name(number)}", f"{folder}/{MARK}/{shard_name(number)}"
            old = _load(record)
            # A shard keeps its number of files, so that one which has grown does not shift all that follow.
            sources = list(itertools.islice(remaining, len(old))) if old else _fill(remaining)
            if not sources:
                break
            audiences.append(audience := narrowest(source.audience for source in sources))
            if earlier[number : number + 1] != [audience]:  # now, as the run may yet stop
                for part in filter(os.path.exists, (shard, record, f"{folder}/{INDEX}", f"{folder}/{PACK_MANIFEST}")):
                    restrict(part, audience)
            if old and (index := _reuse(old, sources, shard)):
                for source in sources:
                    done(source, source.problem)
            else:
                last_copies.secure()
                index = write_shard(shard, sources, audience, threads, done)
                index.save(record, audience)
                outcome.shards_written += 1
            whole.shard_sizes += index.shard_sizes
            for member in index:
                whole.add(member._replace(shard=number), index.extents_of(member))
        if any(number >= len(audiences) for number in shard_numbers(folder)):
            last_copies.secure()
        sizes = [member.size if member.kind == PACKED else None for member in whole]
        unchanged = not outcome.shards_written and audiences == earlier and {INDEX, PACK_MANIFEST} <= modes.keys()
        audience = EVERYONE if unchanged else narrowest(audiences)  # EVERYONE leaves the modes as they are
        whole.save(f"{folder}/{INDEX}", audience)
        comment = "the index goes by this order: do not edit"
        write_manifest(f"{folder}/{PACK_MANIFEST}", map(Entry, paths, sizes), comment, audience)
        _remove_shards_from(folder, len(whole.shard_sizes))
        with writing_part(f"{folder}/{_AUDIENCES}", EVERYONE) as file:
            file.writelines(b"%d\n" % each for each in audiences)
        if any(modes.get(name, 0) & ~mode & 0o044 for name, mode in _modes(folder).items()):
            say(f"warning: {folder} is now closed to those who cannot read all of its files; `chmod -R` shares it")
    outcome.files, outcome.bytes = len(sizes) - sizes.count(None), sum(filter(None, sizes))
    outcome.shards = len(whole.shard_sizes)
    return outcome
