"""The site's or the user's settings: where scratch is, and how much stager may take."""

import os
from dataclasses import dataclass
from typing import Any

CONFIG_VARIABLE = "STAGER_CONFIG"
SITE_FILE = "/etc/stager/site.yaml"
VERSION = 1
MAX_TIERS = 4
MAX_COHERENT_MOUNTS = 64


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

    from voluptuous import All, Coerce, Length, Range, Required, Schema

    from stager.settings.validators import boolean, number, one_or_many, size, text
    from stager.settings.yaml_file import load_yaml

    home = os.path.dirname(os.path.abspath(os.path.expanduser(path)))

    def beside_file(name: str) -> str:
        return name if name.startswith(("$", "~")) or "://" in name else os.path.join(home, name)

    def as_mapping(tier: Any) -> Any:
        return {"path": tier} if isinstance(tier, str) else tier

    location = All(text, beside_file)
    inodes = All(Coerce(int, "expected a whole number"), Range(min=1))
    tier = All(as_mapping, {Required("path"): location, "budget": size, "inodes": inodes})
    schema = {
        "version": number,
        "scratch": All(one_or_many(tier), Length(max=MAX_TIERS, msg=f"at most {MAX_TIERS} tiers")),
        "budget": size,
        "opens_per_second": All(number, Range(min=0, min_included=False, max=10**9)),
        "bytes_per_second": All(size, Range(min=1)),
        "darshan_logs": location,
        "partitions": one_or_many(text),
        "enabled": boolean,
        "model": location,
        "cache": location,
        "cache_budget": size,
        "cache_days": All(number, Range(min=0, min_included=False, max=10_000)),
        "broadcast": boolean,
        "coherent_mounts": All(one_or_many(location), Length(max=MAX_COHERENT_MOUNTS), Coerce(tuple)),
        "immutable": All(one_or_many(location), Length(max=1000), Coerce(tuple)),
    }
    settings = load_yaml(path, Schema(schema), newest_version=VERSION)
    settings.pop("version", None)
    settings["scratch"] = tuple(Tier(**tier) for tier in settings.get("scratch", ()))
    settings["partitions"] = tuple(",".join(settings.get("partitions", ())).replace(",", " ").split())  # as in Slurm
    return Config(**settings, path=path)
