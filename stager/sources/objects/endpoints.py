"""Telling whether two processes mean the same store by one URL. `s3://bucket` names no host."""

import functools
import os
import sys
import zlib
from typing import Any

from stager.util.urls import scheme

# Keys count because Ceph and Swift give each tenant its own names for buckets, and regions because China's do too.
_CHOOSING = (
    b"AWS_ACCESS_KEY_ID",
    b"AWS_CONFIG_FILE",
    b"AWS_DEFAULT_PROFILE",
    b"AWS_DEFAULT_REGION",
    b"AWS_ENDPOINT_URL",
    b"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
    b"AWS_PROFILE",
    b"AWS_REGION",
    b"AWS_ROLE_ARN",
    b"AWS_SHARED_CREDENTIALS_FILE",
    b"AZURE_STORAGE_",
    b"FSSPEC_",
    b"HF_ENDPOINT",
    b"STORAGE_EMULATOR_HOST",
)


def settings_digest() -> int:
    """A digest of the variables that choose a store, and of the folder whose files do."""
    chosen = sorted(name + b"=" + os.environb[name] for name in os.environb if name.startswith(_CHOOSING))
    return zlib.crc32(b"\0".join([*chosen, os.path.expanduser(b"~")]))


@functools.cache
def _from_files_and_variables() -> dict[str, Any]:
    from fsspec import config

    settings: dict[str, Any] = {}
    config.set_conf_files(config.conf_dir, settings)
    config.set_conf_env(settings)
    return settings


def _changed_by_the_program() -> bool:
    if "fsspec" not in sys.modules:
        return False
    from fsspec import config

    return bool(config.conf != _from_files_and_variables())


def means_same_store(url: bytes, digest: int) -> bool:
    """Whether the URL leads this process where it led the one whose settings gave the digest."""
    if scheme(os.fsdecode(url)) in ("file", "http", "https"):
        return True
    return digest == settings_digest() and not _changed_by_the_program()
