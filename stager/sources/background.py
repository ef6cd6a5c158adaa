"""The one event loop on which a process talks to object stores. A forked child gets its own."""

import asyncio
import atexit
import contextlib
import ctypes
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from stager.sources.store import Store
from stager.urls import scheme, store_of

T = TypeVar("T")


class _Background:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.loop: asyncio.AbstractEventLoop | None = None
        self.stores: dict[str, Store] = {}


_current = _Background()


def abandon(inherited: object) -> None:
    """Never finalise this in a forked child: that would close connections which the parent still uses."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _start_afresh() -> None:
    global _current
    abandon(_current)
    _current = _Background()


def loop() -> asyncio.AbstractEventLoop:
    with _current.lock:
        if _current.loop is None:
            _current.loop = asyncio.new_event_loop()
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
    """Only on the loop."""
    from stager.sources.any_store import AnyStore
    from stager.sources.s3 import S3

    name = store_of(url)
    if name not in _current.stores:
        _current.stores[name] = S3(name) if scheme(url) in ("s3", "s3a") else AnyStore(name)
    return _current.stores[name]


@atexit.register
def _close() -> None:
    for store in list(_current.stores.values()):
        with contextlib.suppress(Exception):
            wait_for(store.close(), timeout=1)


os.register_at_fork(after_in_child=_start_afresh)
