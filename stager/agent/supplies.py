"""Handing a job's pack and the node cache to its copier. If either fails, the copier does without it."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from stager.agent.job import Job
from stager.errors import StagerError, describe
from stager.pack_names import as_tar
from stager.staging.engine import Engine, Supplies
from stager.staging.folders import is_ours
from stager.staging.packs import Pack, open_pack, read_plan
from stager.staging.packs.index import checksum
from stager.staging.scratch import expand

if TYPE_CHECKING:
    from stager.staging.cache_supply import CacheSupply
    from stager.staging.packs.supply import PackSupply

# Brings a pack's shards to the node by other means, and gives what is to be called at each of the copier's ticks.
Deliver = Callable[["PackSupply"], Callable[[Engine], None] | None]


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


def _add_pack(job: Job, supplies: Supplies, deliver: Deliver | None) -> None:
    if not (pack := _open_pack_once(job)):
        return
    if job.request.remap:
        _follow_remap(job, pack)
    if not _index_fits_plan(job, pack):
        job.note(
            f"warning: {pack.name}: its manifest no longer matches its index, so files come from the source; "
            "run `stager pack` again, or use --remap if only the paths differ"
        )
    from stager.staging.packs.supply import PackSupply

    supply = PackSupply(pack, job.note)
    supplies.pack, supplies.on_demand = supply.handle, True
    supplies.each_tick.append(supply.tick)
    if job.request.check == "never" and not pack.tar_mtime_ns:
        supplies.requests_per_second = job.request.opens_per_second / job.request.nodes
    if deliver and not pack.tar_mtime_ns and (tick := deliver(supply)):
        supplies.each_tick.append(tick)


def _open_cache(job: Job, place: str) -> "CacheSupply":
    from stager.staging.cache_supply import CacheSupply

    request = job.request
    tar = as_tar(request.manifest_path) if request.manifest else None
    origin = tar.identity() if tar else b""
    return CacheSupply(place, request.cache_budget, request.cache_days, job.index, origin, job.note)


def open_supplies(job: Job, deliver: Deliver | None = None) -> Supplies:
    supplies = Supplies()
    if job.request.manifest:
        try:
            _add_pack(job, supplies, deliver)
        except (StagerError, OSError) as error:
            job.note(f"warning: {describe(error)}; the files are copied from the source")
    if job.request.cache:
        try:
            cache = _open_cache(job, expand(job.request.cache, os.environ))
            cache.sweep_if_due()
            supplies.cache = cache.handle
            supplies.on_demand |= cache.is_warm
            supplies.each_tick.append(cache.tick)
        except (StagerError, OSError) as error:
            job.note(f"warning: {describe(error)}; the job does without the cache")
    return supplies


def forget_changed_files(job: Job) -> None:
    """A change need not show in a file's times, as when it is made through a mapping that was written before."""
    from stager.staging.cache import cache_folder

    with contextlib.suppress(StagerError, OSError):
        if is_ours(cache_folder(place := expand(job.request.cache or "", os.environ))):
            _open_cache(job, place).forget_changed()
