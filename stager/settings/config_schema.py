"""The keys of a config or site file, and what their values may be. See docs/staging.md."""

import os
from typing import Any

from voluptuous import All, Coerce, Invalid, Length, Match, Range, Required

from stager.settings.validators import boolean, fold, mapping, number, one_or_many, size, text
from stager.settings.yaml_file import load_yaml

# Words that people write for a switch or a default. None of them is taken for a relative path.
_OFF = {"none", "null", "nil", "off", "no", "false", "disabled", "0"}
_WORDS = _OFF | {"all", "any", "on", "yes", "true", "enabled", "1", "auto", "default", "found"}


def read_settings(path: str, version: int, max_tiers: int) -> dict[str, Any]:
    home = os.path.dirname(os.path.abspath(os.path.expanduser(path)))

    def beside_file(name: str) -> str:
        if fold(name.partition(",")[0]) in _WORDS:
            raise Invalid(f"'{name}' is no path; give one, such as ./{name}, or leave the key out for its default")
        return name if name.startswith(("$", "~")) or "://" in name else os.path.join(home, name)

    def as_tier(tier: Any) -> Any:
        return {"path": tier} if isinstance(tier, str) else tier

    def optional_location(name: Any) -> Any:
        return None if fold(name) in _OFF else beside_file(_unambiguous(name))

    inodes = All(Coerce(int, "expected a whole number"), Range(min=1))
    tier = All(as_tier, mapping({Required("path"): All(text, beside_file), "budget": size, "inodes": inodes}))
    mount = All(_unambiguous, Match("[/$~]", "give a mount's full path, or leave the key out for its default"))
    schema = {
        "version": number,
        "scratch": All(one_or_many(tier), Length(max=max_tiers, msg=f"at most {max_tiers} tiers")),
        "budget": size,
        "opens_per_second": All(number, Range(min=0, min_included=False, max=10**9)),
        "bytes_per_second": All(size, Range(min=1)),
        "darshan_logs": optional_location,
        "partitions": All(one_or_many(text), _partitions),
        "enabled": boolean,
        "model": optional_location,
        "cache": optional_location,
        "cache_budget": size,
        "cache_days": All(number, Range(min=0, min_included=False, max=10_000)),
        "broadcast": boolean,
        "coherent_mounts": All(one_or_many(mount), Length(max=64)),
        "immutable": All(one_or_many(optional_location), Length(max=1000), lambda paths: tuple(filter(None, paths))),
    }
    settings: dict[str, Any] = load_yaml(path, mapping(schema), newest_version=version)
    settings.pop("version", None)
    return settings


def _unambiguous(name: Any) -> str:
    if name == "~":
        raise Invalid("`~` is both YAML's null and the home folder; write ~/ or leave the key out")
    return text(name)


def _partitions(items: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(",".join(items).replace(",", " ").split())  # as in Slurm
    word = fold(names[0]) if len(names) == 1 else ""
    if word in _OFF:
        raise Invalid(f"'{names[0]}' is no partition; list some, or write `all`; `enabled: false` switches staging off")
    return () if word in ("all", "*", "~") else names
