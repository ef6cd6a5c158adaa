"""The site's or the user's settings: where scratch is, and how much stager may take."""

import os
from dataclasses import dataclass
from typing import Any

CONFIG_VARIABLE = "STAGER_CONFIG"
SITE_FILE = "/etc/stager/site.yaml"
VERSION = 1
MAX_TIERS = 4


@dataclass(frozen=True)
class Tier:
    path: str  # may hold variables such as $USER
    budget: int | None = None
    inodes: int | None = None


@dataclass(frozen=True)
class Config:
    scratch: tuple[Tier, ...] = ()
    budget: int | None = None
    opens_per_second: float = 20_000  # both caps hold for the whole job, and are shared out among its nodes
    bytes_per_second: int = 10 * 10**9
    darshan_logs: str | None = None
    partitions: tuple[str, ...] = ()  # none named: all
    enabled: bool = True
    model: str | None = None
    cache: str | None = None  # may hold variables such as $USER
    cache_budget: int | None = None
    cache_days: float = 7
    broadcast: bool = False
    coherent_mounts: tuple[str, ...] = ()  # on which a plain stat shows what other nodes have written
    immutable: tuple[str, ...] = ()  # folders and URLs whose files never change
    path: str | None = None


def _read(path: str) -> dict[str, Any]:
    from stager.settings.config_schema import read_settings  # a job without a config does not wait for YAML

    settings = read_settings(path, VERSION, MAX_TIERS)
    if "scratch" in settings:
        settings["scratch"] = tuple(Tier(**tier) for tier in settings["scratch"])
    return settings | {"path": path}


def load_config(path: str | None = None) -> Config:
    """That file alone, or else the site's and the user's together."""
    return Config(**_read(path)) if path else layered_config()


def layered_config(site_file: str | None = None) -> Config:
    """The user's file overrides the site's, but cannot raise its limits or switch staging on."""
    personal = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "stager/config.yaml")
    site_file = site_file or (SITE_FILE if os.path.exists(SITE_FILE) else None)
    user_file = os.environ.get(CONFIG_VARIABLE) or (personal if os.path.exists(personal) else None)
    site, user = (_read(path) if path else {} for path in (site_file, user_file))
    if not site.get("enabled", True):
        return Config(**site)
    joined = site | user
    for key in site.keys() & user.keys():
        if key in ("budget", "cache_budget", "cache_days", "opens_per_second", "bytes_per_second"):
            joined[key] = min(site[key], user[key])
        elif key in ("coherent_mounts", "immutable"):
            joined[key] = tuple(dict.fromkeys((*site[key], *user[key])))
    return Config(**joined)
