"""Turning the exceptions of fsspec's backends into OSErrors, and retrying the transient ones.

This is the only layer of retries. fsspec's HTTP and FTP backends have none, and botocore's and tenacity's take their
jitter from the global `random`, which would change a job's seeded shuffle whenever the store throttles.
"""

import asyncio
import errno
import random
from typing import Any

from stager.util.urls import cause, without_credentials

GONE = (errno.ENOENT, errno.ENXIO, errno.EISDIR)
# How often a request is tried. With the pauses, that rides out 3 s of faults and a minute of throttling.
TRANSIENT = {errno.EHOSTUNREACH: 6, errno.ETIMEDOUT: 4, errno.EIO: 6, errno.EREMOTEIO: 6, errno.EBUSY: 11}
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 20

# The index stores an errno for each failed copy, so every cause has its own. `urls.cause` has the words.
_BY_S3_CODE = {
    **dict.fromkeys(("ExpiredToken", "TokenRefreshRequired"), errno.EKEYEXPIRED),
    **dict.fromkeys(("InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch"), errno.EKEYREJECTED),
    **dict.fromkeys(("AuthorizationHeaderMalformed", "PermanentRedirect"), errno.EREMCHG),
    **dict.fromkeys(("SlowDown", "Throttling", "ThrottlingException", "RequestLimitExceeded"), errno.EBUSY),
    "InvalidObjectState": errno.ENOMEDIUM,
    "NoSuchBucket": errno.ENXIO,
    "RequestTimeout": errno.ETIMEDOUT,
    "RequestTimeTooSkewed": errno.ETIME,
}
_BY_STATUS = {
    **dict.fromkeys((401, 403), errno.EACCES),
    **dict.fromkeys((404, 410), errno.ENOENT),
    **dict.fromkeys((429, 503), errno.EBUSY),
    408: errno.ETIMEDOUT,
    416: errno.ESTALE,
}
# By a part of the class's name, since each client library has its own classes and most are not installed.
_BY_CLASS = {
    **dict.fromkeys(("Credential", "ProfileNotFound"), errno.ENOKEY),
    **dict.fromkeys(("TokenRetrieval", "SSOToken"), errno.EKEYEXPIRED),
    **dict.fromkeys(("Certificate", "SSLCert"), errno.EPROTO),
    "Timeout": errno.ETIMEDOUT,
    "Connect": errno.EHOSTUNREACH,
    "ImportError": errno.ENOPKG,
    **dict.fromkeys(("FileNotFound", "NotADirectory"), errno.ENOENT),
    "Permission": errno.EACCES,
    "IsADirectory": errno.EISDIR,
    "FileExists": errno.EEXIST,
    **dict.fromkeys(("ValueError", "TypeError", "NotImplemented"), errno.EINVAL),
}
_RAISED_BY_STAGER = (errno.ESTALE, errno.ENODATA, errno.EPROTONOSUPPORT)
_RAISED_AS = {
    **dict.fromkeys((errno.EKEYEXPIRED, errno.EKEYREJECTED, errno.ENOMEDIUM, errno.ETIME), PermissionError),
    errno.ENXIO: FileNotFoundError,
}


def failure(url: str, number: int, code: str = "") -> OSError:
    words = cause(url, number) + f" ({code})" * bool(code)
    return _RAISED_AS.get(number, OSError)(number, words, without_credentials(url))


def translate(url: str, error: BaseException) -> OSError:
    """Keeps S3's error code but no message, which may quote keys and signatures."""
    chain = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    # fsspec raises FileNotFoundError for an HTTP URL whatever went wrong, so the causes count first.
    for link in chain:
        response: Any = getattr(link, "response", None)
        code, status = "", getattr(link, "status", None) or getattr(response, "status_code", None)
        if isinstance(response, dict):
            code = response.get("Error", {}).get("Code") or ""
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        if isinstance(status, int) and status >= 300:
            number = _BY_S3_CODE.get(code) or _BY_STATUS.get(status, errno.EREMOTEIO if status >= 500 else errno.EINVAL)
            return failure(url, number, code if code.replace(".", "").isalpha() and len(code) < 64 else "")
    if isinstance(error, OSError) and error.errno in _RAISED_BY_STAGER:
        return failure(url, error.errno)
    names = " ".join(kind.__name__ for link in chain for kind in type(link).__mro__)
    return failure(url, next((number for part, number in _BY_CLASS.items() if part in names), errno.EIO))


async def back_off(error: OSError, attempts: int, max_attempts: int | None) -> None:
    """Pauses before the next try, or raises the error if there is to be none."""
    if error.errno not in TRANSIENT or attempts >= (max_attempts or TRANSIENT[error.errno]):
        raise error
    pause = min(_FIRST_PAUSE * 2 ** (attempts - 1), _LONGEST_PAUSE)
    await asyncio.sleep(pause * random.SystemRandom().uniform(0.5, 1.5))
