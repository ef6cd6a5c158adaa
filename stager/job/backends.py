"""Handing a job's pack and the node cache to its copier. If either fails, the copier does without it."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from stager.job.session import Job
from stager.sources.packs import Pack, open_pack, read_plan
from stager.sources.packs.index import checksum
from stager.store.folders import is_ours
from stager.store.pack_names import as_tar
from stager.store.scratch import expand
from stager.transfer.engine import Backends, Engine
from stager.util.errors import StagerError, describe

if TYPE_CHECKING:
    from stager.transfer.cache_backend import CacheBackend
    from stager.transfer.pack_backend import PackBackend

# Brings a pack's shards to the node by other means, and gives what is to be called at each of the copier's ticks.
Deliver = Callable[["PackBackend"], Callable[[Engine], None] | None]


_opening = threading.Lock()
_open_pack = functools.cache(open_pack)


def _open_pack_once(job: Job) -> Pack | None:
    with _opening:  # a second caller would otherwise read the index again, if the first is still at it
        return _open_pack(job.request.manifest_path, job.folder)


def open_pack_meanwhile(job: Job) -> None:
    """Beside the reading of the manifest, since the job's first file waits for each of these requests."""

    def work() -> None:
        with contextlib.suppress(StagerError, OSError):
            if os.path.isdir(path := job.request.manifest_path) and (pack := _open_pack_once(job)):
                os.stat(next(iter(pack.shards), path))

    if job.request.manifest:
        threading.Thread(target=work, daemon=True).start()


def _follow_remap(job: Job, pack: Pack) -> None:
    """A member then stands for its file's new path, and is checked against what lies there."""
    entries = read_plan(job.request.manifest_path, lambda _: None, job.folder)
    for number, entry in zip(range(min(len(pack.contents), job.index.head.entry_count)), entries, strict=False):
        pack.contents.move(number, entry.path, job.index.source_path(number))


def _index_fits_plan(job: Job, pack: Pack) -> bool:
    """Only to say why a pack is not used: the copier compares every path."""
    members = len(pack.contents)
    return members == job.index.head.entry_count and all(
        pack.contents[number].path_checksum == checksum(job.index.source_path(number))
        for number in range(0, members, members // 64 + 1)
    )


def _add_pack(job: Job, backends: Backends, deliver: Deliver | None) -> None:
    if not (pack := _open_pack_once(job)):
        return
    if job.request.remap:
        _follow_remap(job, pack)
    if not _index_fits_plan(job, pack):
        job.post(
            f"warning: {pack.name}: its manifest no longer matches its index, so files come from the source; "
            "run `stager pack` again, or use --remap if only the paths differ"
        )
    from stager.transfer.pack_backend import PackBackend

    backend = PackBackend(pack, job.post)
    backends.pack, backends.on_demand = backend.handle, True
    backends.each_tick.append(backend.tick)
    if job.request.check == "never" and not pack.tar_mtime_ns:
        backends.requests_per_second = job.request.opens_per_second / job.request.nodes
    if deliver and not pack.tar_mtime_ns and (tick := deliver(backend)):
        backends.each_tick.append(tick)


def _open_cache(job: Job, place: str) -> "CacheBackend":
    from stager.transfer.cache_backend import CacheBackend

    request = job.request
    tar = as_tar(request.manifest_path) if request.manifest else None
    origin = tar.identity() if tar else b""
    return CacheBackend(place, request.cache_budget, request.cache_days, job.index, origin, job.post)


def open_backends(job: Job, deliver: Deliver | None = None) -> Backends:
    backends = Backends()
    if job.request.manifest:
        try:
            _add_pack(job, backends, deliver)
        except (StagerError, OSError) as error:
            job.post(f"warning: {describe(error)}; the files are copied from the source")
    if job.request.cache:
        try:
            cache = _open_cache(job, expand(job.request.cache, os.environ))
            cache.sweep_if_due()
            backends.cache = cache.handle
            backends.on_demand |= cache.is_warm
            backends.each_tick.append(cache.tick)
        except (StagerError, OSError) as error:
            job.post(f"warning: {describe(error)}; the job does without the cache")
    return backends


def forget_changed_files(job: Job) -> None:
    """A change need not show in a file's times, as when it is made through a mapping that was written before."""
    from stager.sources.cache import cache_folder

    with contextlib.suppress(StagerError, OSError):
        if is_ours(cache_folder(place := expand(job.request.cache or "", os.environ))):
            _open_cache(job, place).forget_changed()
