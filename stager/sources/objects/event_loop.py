"""The one event loop on which a process talks to object stores. A forked child gets its own."""

import asyncio
import atexit
import contextlib
import ctypes
import os
import selectors
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from stager.sources.objects.fsspec_store import FsspecStore
from stager.sources.objects.s3 import S3
from stager.sources.objects.store import Store
from stager.util.urls import scheme, store_of

T = TypeVar("T")


class _Background:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.loop: asyncio.AbstractEventLoop | None = None
        self.stores: dict[str, Store] = {}


_current = _Background()


def _start_afresh() -> None:
    global _current
    # Never finalised in the child: that would close connections which the parent still uses.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_current))
    _current = _Background()


def loop() -> asyncio.AbstractEventLoop:
    with _current.lock:
        if _current.loop is None:
            # Not epoll, whose state a forked child shares: at its exit, fsspec would unregister the parent's sockets.
            _current.loop = asyncio.SelectorEventLoop(selectors.PollSelector())
            # Every failure reaches its caller, and asyncio's own report would quote the exception.
            _current.loop.set_exception_handler(lambda loop, context: None)
            threading.Thread(target=_current.loop.run_forever, name="stager-objects", daemon=True).start()
        return _current.loop


def wait_for(work: Coroutine[Any, Any, T], timeout: float | None = None) -> T:
    future = asyncio.run_coroutine_threadsafe(work, loop())
    try:
        return future.result(timeout)
    finally:
        future.cancel()


def store_for(url: str) -> Store:
    name, running = store_of(url), loop()
    with _current.lock:
        if name not in _current.stores:
            _current.stores[name] = S3(name) if scheme(url) in ("s3", "s3a") else FsspecStore(name, running)
        return _current.stores[name]


@atexit.register
def _close() -> None:
    for store in list(_current.stores.values()):
        with contextlib.suppress(Exception):
            wait_for(store.close(), timeout=1)


os.register_at_fork(after_in_child=_start_afresh)
