"""Which failures of a store pass, and trying again after those."""

import asyncio
import errno
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from stager.urls import cause, without_credentials

T = TypeVar("T")

PASSING = (errno.EHOSTUNREACH, errno.ETIMEDOUT, errno.EBUSY, errno.EIO)

_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6)
_PATIENCE_SECONDS = 45

_BY_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 408: errno.ETIMEDOUT, 429: errno.EBUSY}
_BY_STATUS |= {410: errno.ENOENT, 416: errno.ESTALE}
# By name, since each client library has its own classes and most are not installed.
_BY_CLASS_NAME = {
    "Credential": errno.ENOKEY,
    "ProfileNotFound": errno.ENOKEY,
    "Timeout": errno.ETIMEDOUT,
    "Connect": errno.EHOSTUNREACH,
    "Payload": errno.EIO,
    "Incomplete": errno.EIO,
}
_BY_CLASS = {
    ImportError: errno.ENOPKG,
    FileNotFoundError: errno.ENOENT,
    NotADirectoryError: errno.ENOENT,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    ValueError: errno.EINVAL,
    TypeError: errno.EINVAL,
    NotImplementedError: errno.EINVAL,
}


def failure(url: str, number: int) -> OSError:
    return OSError(number, cause(url, number), without_credentials(url))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def classify(error: Exception) -> int:
    """An errno value. Causes come first: fsspec calls an HTTP file "not found" whatever went wrong."""
    for link in _chain(error):
        response = getattr(link, "response", None)
        status = getattr(link, "status", None)
        if isinstance(response, dict):
            if response.get("Error", {}).get("Code") == "RequestTimeout":  # comes with status 400
                return errno.ETIMEDOUT
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        if isinstance(status, int) and status >= 300:
            return _BY_STATUS.get(status, errno.EBUSY if status >= 500 else errno.EINVAL)
        for word, number in _BY_CLASS_NAME.items():
            if word in type(link).__name__:
                return number
    if isinstance(error, OSError) and error.errno in (errno.ESTALE, errno.ENODATA, errno.EPROTONOSUPPORT):
        return error.errno
    return next((number for kind, number in _BY_CLASS.items() if isinstance(error, kind)), errno.EIO)


async def retried(url: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """Raises only `failure`s, which hold nothing of the client library's exception."""
    pauses, deadline = iter(_PAUSES), time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return await attempt()
        except Exception as error:
            number = classify(error)
        pause = next(pauses, None)
        if number not in PASSING or pause is None or time.monotonic() > deadline:
            raise failure(url, number)
        await asyncio.sleep(pause * random.SystemRandom().uniform(0.5, 1.5))  # the job's own seed stays untouched
