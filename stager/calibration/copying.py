"""Timing stager's own copier from one tier to the other."""

import asyncio
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from stager.calibration.interrupts import signals_held
from stager.calibration.pool import File, empty
from stager.calibration.probe import drop_from_cache
from stager.planning.features import PAGE
from stager.settings.config import Config
from stager.store.folders import make_marked, remove_marked
from stager.store.index import Index, State, TierUsage
from stager.store.manifest import Entry
from stager.store.scratch import UNLIMITED
from stager.store.table import publish_plan
from stager.store.version import FileVersion, unsettled_seconds
from stager.transfer.copier import Caps, Copier
from stager.util.errors import StagerError


def wait_until_settled(shared: str, files: Sequence[File]) -> None:
    """The copier puts off a file that was written in the last two seconds, and that wait is no cost of copying."""
    statuses = [os.stat(os.path.join(shared, file.name)) for file in files]
    versions = (FileVersion(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in statuses)
    time.sleep(max(map(unsettled_seconds, versions)))


def time_copy(shared: str, local: str, files: Sequence[File], threads: int, limit: float) -> dict[str, float]:
    """The files, bytes and seconds of one copy, which is cut short after `limit` seconds."""
    paths = [os.path.join(shared, file.name) for file in files]
    with ThreadPoolExecutor(threads) as executor:
        list(executor.map(drop_from_cache, paths))
    folder = os.path.join(local, f"copies-{os.urandom(4).hex()}")
    make_marked(folder)
    try:
        os.mkdir(f"{folder}/incoming")
        usage = TierUsage(os.fsencode(folder), os.stat(folder).st_dev, PAGE, UNLIMITED, UNLIMITED)
        # The index stays mapped, and on FUSE or NFS that would keep its folder from being removed.
        with tempfile.TemporaryDirectory(prefix="stager-index-", ignore_cleanup_errors=True) as home:
            os.mkdir(f"{home}/queue")
            Index.create(home, "step", [usage])
            index = Index(home)
            publish_plan(index, (Entry(os.fsencode(path), file.size) for path, file in zip(paths, files, strict=True)))
            index.agent.hurry_until = UNLIMITED  # there is no job to yield to
            with signals_held() as interrupts:
                result = asyncio.run(_copy(index, limit, interrupts))
        if not result["files"] or index.tally()[State.FAILED]:
            raise StagerError(f"the copier could not copy from {os.path.dirname(shared)} to {os.path.dirname(local)}")
        return result
    finally:
        empty(f"{folder}/files", threads)
        remove_marked(folder)


async def _copy(index: Index, limit: float, interrupts: list[int]) -> dict[str, float]:
    started, head = time.perf_counter(), index.head
    copier = Copier(index, Caps(Config.opens_per_second, Config.bytes_per_second))
    copying = asyncio.ensure_future(copier.run(until_settled=True))
    while not copying.done() and head.copied_files < head.entry_count:
        if interrupts or (time.perf_counter() - started > limit and head.copied_files):
            break
        await asyncio.sleep(0.002)
    result = {"files": head.copied_files, "bytes": head.copied_bytes, "seconds": time.perf_counter() - started}
    if copying.done():
        copying.result()
    copying.cancel()
    await asyncio.wait([copying])
    # Copies in flight must finish before their folder is removed.
    deadline = time.perf_counter() + 30
    while index.tally()[State.COPYING] and time.perf_counter() < deadline:
        await asyncio.sleep(0.01)
    return result
