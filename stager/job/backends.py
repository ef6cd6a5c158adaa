"""Handing a job's pack and the node cache to its copier. If either fails, the copier does without it."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from stager.settings.request import Request
from stager.sources.packs import Pack, open_pack, read_plan
from stager.sources.packs.index import checksum
from stager.store.folders import is_ours
from stager.store.index import Index
from stager.store.pack_names import as_tar
from stager.store.scratch import expand, own_place
from stager.transfer.engine import Backends, Engine
from stager.util.errors import StagerError, describe

if TYPE_CHECKING:
    from stager.transfer.cache_backend import CacheBackend
    from stager.transfer.pack_backend import PackBackend

# Brings a pack's shards to the node by other means, and gives what is to be called at each of the copier's ticks.
Deliver = Callable[["PackBackend"], Callable[[Engine], None] | None]
Post = Callable[[str], None]

_opening = threading.Lock()
_open_pack = functools.cache(open_pack)


def _open_pack_once(request: Request, index: Index) -> Pack | None:
    with _opening:  # a second caller would otherwise read the index again, if the first is still at it
        return _open_pack(request.manifest_path, index.folder)


def open_pack_meanwhile(request: Request, index: Index) -> None:
    """Beside the reading of the manifest, since the job's first file waits for each of these requests."""

    def work() -> None:
        with contextlib.suppress(StagerError, OSError):
            if os.path.isdir(path := request.manifest_path) and (pack := _open_pack_once(request, index)):
                os.stat(next(iter(pack.shards), path))

    if request.manifest:
        threading.Thread(target=work, daemon=True).start()


def _follow_remap(request: Request, index: Index, pack: Pack) -> None:
    """A member then stands for its file's new path, and is checked against what lies there."""
    entries = read_plan(request.manifest_path, lambda _: None, index.folder)
    for number, entry in zip(range(min(len(pack.contents), index.head.entry_count)), entries, strict=False):
        pack.contents.move(number, entry.path, index.source_path(number))


def _index_fits_plan(index: Index, pack: Pack) -> bool:
    """Only to say why a pack is not used: the copier compares every path."""
    members = len(pack.contents)
    return members == index.head.entry_count and all(
        pack.contents[number].path_checksum == checksum(index.source_path(number))
        for number in range(0, members, members // 64 + 1)
    )


def _add_pack(request: Request, index: Index, post: Post, backends: Backends, deliver: Deliver | None) -> None:
    if not (pack := _open_pack_once(request, index)):
        return
    if request.remap:
        _follow_remap(request, index, pack)
    if not _index_fits_plan(index, pack):
        post(
            f"warning: {pack.name}: its manifest no longer matches its index, so files come from the source; "
            "run `stager pack` again, or use --remap if only the paths differ"
        )
    from stager.transfer.pack_backend import PackBackend

    backend = PackBackend(pack, post)
    backends.pack, backends.on_demand = backend.handle, True
    backends.each_tick.append(backend.tick)
    if request.check == "never" and not pack.tar_mtime_ns:
        backends.requests_per_second = request.opens_per_second / request.nodes
    if deliver and not pack.tar_mtime_ns and (tick := deliver(backend)):
        backends.each_tick.append(tick)


def _cache_place(request: Request) -> str:
    return own_place(expand(request.cache or "", os.environ))


def _open_cache(request: Request, index: Index, post: Post) -> "CacheBackend":
    from stager.transfer.cache_backend import CacheBackend

    tar = as_tar(request.manifest_path) if request.manifest else None
    place, origin = _cache_place(request), tar.identity() if tar else b""
    return CacheBackend(place, request.cache_budget, request.cache_days, index, origin, post)


def open_backends(request: Request, index: Index, post: Post, deliver: Deliver | None) -> Backends:
    backends = Backends()
    if request.manifest:
        try:
            _add_pack(request, index, post, backends, deliver)
        except (StagerError, OSError) as error:
            post(f"warning: {describe(error)}; the files are copied from the source")
    if request.cache:
        try:
            cache = _open_cache(request, index, post)
            cache.sweep_if_due()
            backends.cache = cache.handle
            backends.on_demand |= cache.is_warm
            backends.each_tick.append(cache.tick)
        except (StagerError, OSError) as error:
            post(f"warning: {describe(error)}; the job does without the cache")
    return backends


def shrink_cache(request: Request, device: int, size: int) -> int:
    """Frees so many bytes of the node cache if it lies on that device, and gives how many it did."""
    if request.cache:
        from stager.sources.cache import Cache

        with contextlib.suppress(StagerError, OSError):
            cache = Cache(_cache_place(request))
            return cache.give_back(size) if os.stat(cache.folder).st_dev == device else 0
    return 0


def forget_changed_files(request: Request, index: Index) -> None:
    """A change need not show in a file's times, as when it is made through a mapping that was written before."""
    from stager.sources.cache import cache_folder

    with contextlib.suppress(StagerError, OSError):
        if is_ours(cache_folder(_cache_place(request))):
            _open_cache(request, index, lambda _: None).forget_changed()
