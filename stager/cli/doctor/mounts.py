"""The checks of `stager doctor` on shared file systems: which count as coherent, and what a check costs on the rest."""

import contextlib
import ctypes
import functools
import os
import statistics
import time
from collections.abc import Iterator, Sequence

from stager.cli.doctor.machine import Finding, Verdict
from stager.store.bindings import FS_COHERENT, FS_LOCAL
from stager.store.index import library
from stager.util.deadline import answer_within
from stager.util.mounts import Mount, storage_mounts

_SECONDS, _CHECKS = 3, 31
_AT_FDCWD, _AT_STATX_FORCE_SYNC, _STATX_BASIC_STATS = -100, 0x2000, 0x7FF


def _inspect(folder: str, listed: Sequence[str]) -> tuple[int, bool, float]:
    """The mount's traits, whether the config lists it, and the seconds that a stat takes if forced to the server."""
    path, device = os.fsencode(folder), os.stat(folder).st_dev
    devices = []
    for name in (os.path.expanduser(os.path.expandvars(name)) for name in listed):
        with contextlib.suppress(OSError):
            devices += [os.stat(name).st_dev] if f"{name}/".startswith(os.path.join(folder, "")) else []
    statx, answer = ctypes.CDLL(None).statx, ctypes.create_string_buffer(256)
    times: list[float] = []
    while len(times) < _CHECKS and sum(times) < _SECONDS / 3:
        started = time.perf_counter()
        statx(_AT_FDCWD, path, _AT_STATX_FORCE_SYNC, _STATX_BASIC_STATS, answer)
        times.append(time.perf_counter() - started)
    return library().file_system_traits(path, device), device in devices, statistics.median(times)


def _one_per_server(mounts: Sequence[Mount]) -> list[Mount]:
    """An automounter may have mounted hundreds of home folders."""
    chosen: dict[object, Mount] = {}
    for mount in mounts:
        server, colon, _ = mount.source.partition(":/")
        chosen.setdefault((server, os.path.dirname(mount.folder)) if colon else mount, mount)
    return list(chosen.values())


def check_mounts(coherent_mounts: Sequence[str]) -> Iterator[Finding]:
    for mount in _one_per_server(storage_mounts()):
        name = f"{mount.folder} ({mount.kind})"
        try:
            answer = answer_within(_SECONDS, functools.partial(_inspect, mount.folder, coherent_mounts))
        except TimeoutError:
            yield Finding(Verdict.WARNING, "mount", f"{name} did not answer in {_SECONDS} s")
            continue
        traits, listed, seconds = answer or (FS_LOCAL, False, 0)  # no answer: it is closed to this user
        if traits & FS_LOCAL:
            continue
        if traits & FS_COHERENT or listed:
            why = "by its type" if traits & FS_COHERENT else "by coherent_mounts"
            yield Finding(Verdict.OK, "mount", f"{name} counts as coherent {why}, so a check is a plain stat")
        else:
            cost = f"the check at each open asks the server, which takes {seconds * 1000:.2f} ms from here"
            remedy = "list folders that never change as `immutable`"
            if not mount.kind.startswith("nfs"):
                remedy += ", or the mount in `coherent_mounts` if a plain stat there sees other nodes' writes"
            yield Finding(Verdict.NOTE, "mount", f"{name} does not count as coherent: {cost}; {remedy}")
