"""The site's or the user's settings: where scratch is, and how much stager may take."""

import os
from dataclasses import dataclass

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


def find_config() -> str | None:
    if named := os.environ.get(CONFIG_VARIABLE):
        return named
    personal = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "stager/config.yaml")
    return next((path for path in (personal, SITE_FILE) if os.path.exists(path)), None)


def load_config(path: str | None = None) -> Config:
    path = path or find_config()
    if path is None:
        return Config()

    from stager.settings.config_schema import read_settings  # a job without a config does not wait for YAML

    settings = read_settings(path, VERSION, MAX_TIERS)
    settings["scratch"] = tuple(Tier(**tier) for tier in settings.get("scratch", ()))
    return Config(**settings, path=path)
