"""Hiding the credentials in URLs, and the messages for an object store's errors."""

import errno
import os
import re

# A password may hold slashes, as S3's secret keys do. On the web a bare user name is often a token.
_LOGIN = r"(?<=://)[^/\s:]*:(?!\d+/)\S*@|(?:(?<=http://)|(?<=https://))[^/\s]+@"
# Elsewhere than on the web, `?` is an ordinary character of a key.
_QUERY = r"(https?://[^\s?]*|://[^\s?]*(?=\?\S*(?:sig|signature|token|credential|secret|password|key|keyid)=))\?\S+"
_CREDENTIAL = f"(?i){_LOGIN}|{_QUERY}"

WEB = ("http", "https")

_PACKAGES = {
    **dict.fromkeys(("s3", "s3a"), "'slurm-stager[s3]'"),
    **dict.fromkeys(("gs", "gcs"), "gcsfs"),
    **dict.fromkeys(("az", "abfs", "abfss"), "adlfs"),
    **dict.fromkeys(("http", "https"), "'fsspec[http]'"),
    **dict.fromkeys(("sftp", "ssh"), "paramiko"),
    "hf": "huggingface_hub",
}
_CAUSES = {
    errno.ENOENT: "no such object",
    errno.EACCES: "access denied; check the credentials",
    errno.ENXIO: "no such bucket",
    errno.EKEYREJECTED: "access denied; the store does not accept the key, secret or token",
    errno.EKEYEXPIRED: "the token has expired; renew the credentials",
    errno.ETIME: "clock skew: this node's time is too far from the store's",
    errno.ENOMEDIUM: "the object is archived; restore it first",
    errno.EREMCHG: "the bucket is in another region or at another endpoint",
    errno.EPROTO: "the store's TLS certificate is not trusted",
    errno.ENOKEY: "no credentials were found",
    errno.EHOSTUNREACH: "the store cannot be reached",
    errno.ETIMEDOUT: "the store does not answer",
    errno.EBUSY: "the store is overloaded or throttles requests",
    errno.EREMOTEIO: "the store reports an internal error",
    errno.EBADMSG: "the store cut its listing short and gave no way to go on",
    errno.ENOTSUP: "the store gives no ETag, version or time to check a copy by; list it under `immutable`",
    errno.ESTALE: "it changed while it was read",
    errno.ENODATA: "the store does not tell its size",
    errno.EINVAL: "the store or its settings do not allow this request",
    errno.EIO: "the transfer failed",
}


def without_credentials(text: str) -> str:
    if "://" not in text or ("@" not in text and "?" not in text):  # spares a job's start compiling the pattern
        return text
    return re.sub(_CREDENTIAL, lambda match: f"{match[1]}?***" if match[1] else "***@", text)


def censored(url: str) -> str | None:
    """The URL without its credentials, if it holds any."""
    if ("@" in url or "?" in url) and re.search(_CREDENTIAL, one_word := "%20".join(url.split())):
        return without_credentials(one_word)
    return None


def scheme(url: str) -> str:
    return url.partition("://")[0].lower()


def store_of(url: str) -> str:
    """Such as `s3://bucket`."""
    return "/".join(url.split("/", 3)[:3])


def cause(url: str, number: int) -> str:
    """The message for an errno. A library's own is never shown, as it may quote keys, signatures and settings."""
    if number == errno.ENOPKG:
        package = _PACKAGES.get(scheme(url))
        missing = f"the package that reads {scheme(url)}:// is missing"
        return f"{missing}; run: pip install {package}" if package else f"{missing}; fsspec's manual names it"
    if number == errno.EPROTONOSUPPORT:
        return f"fsspec knows no protocol named {scheme(url)}"
    return _CAUSES.get(number) or os.strerror(number)
